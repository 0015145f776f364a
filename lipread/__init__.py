"""The application: corpora, media, features, recognisers, protocols, reports and commands."""
