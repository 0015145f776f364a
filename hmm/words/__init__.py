"""Connected words: lexicons, grammars, and the models that decode with them."""
