# A CSV file with the columns path and label and, if you like, speaker, split and sound_path.
name: manifest
root: ???
