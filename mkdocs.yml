site_name: diffnet
use_directory_urls: false  # so that site/index.html opens with no server
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3

nav:
  - index.md
  - Reading lips:
      - your-words.md
      - live.md
      - training.md
      - deep.md
      - deep.md
      - hmm-recognisers.md
      - sentences.md
      - clusters.md
      - tracking.md
      - media.md
      - sound.md
  - Modelling sequences:
      - series.md
      - diffusion-networks.md
      - inference.md
      - hmm.md
      - hmm-words.md
      - manifolds.md
      - gpu.md
  - The project:
      - results.md
      - architecture.md
      - extending.md
  - API reference:
      - api/prediction.md
      - api/stages.md
      - api/media.md
      - api/diffnet.md
      - api/estimators.md
      - api/hmm.md
      - api/manifold.md
      - api/tracking.md
      - api/seqbatch.md

validation:
  anchors: warn
  links:
    not_found: info  # some lead to source files; tests/test_docs.py checks them all

exclude_docs: "*.py*"

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_missing_types: false}
            extensions: [docs/api/examples.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
