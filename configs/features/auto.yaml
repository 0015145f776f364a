# Chosen by the kind of clip: see auto_features. Name a choice to change its settings.
name: auto
