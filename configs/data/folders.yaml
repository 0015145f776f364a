# A folder of <speaker>/<word>/<clip>, or of <word>/<clip> for one speaker.
name: folders
root: ???
