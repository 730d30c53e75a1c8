"""What is learnt from the table inside a fold, from its training people alone."""
