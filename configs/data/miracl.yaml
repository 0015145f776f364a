# MIRACL-VC1's words: the folder that holds F01/ and the other speakers.
name: miracl
root: ???
