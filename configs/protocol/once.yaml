# One model: of the corpus's own split if it has clips to test, and otherwise of all its clips.
name: once
