"""PMML 4.x naive Bayes models. Whatever would change a result is read or refused by name."""
