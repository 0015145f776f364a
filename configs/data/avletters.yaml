# AVLetters: the folder that holds Lips/.
name: avletters
root: ???
