# A CSV file with the columns path, speaker, label and, if you like, split.
name: manifest
root: ???
