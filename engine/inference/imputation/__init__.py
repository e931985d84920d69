"""Multiple imputation: completed tables whose fills carry what the models do not know, of a cell and of the table."""

from bayesloom.engine.inference.imputation.chains import MOST_IMPUTATIONS, Imputer

__all__ = ["MOST_IMPUTATIONS", "Imputer"]
