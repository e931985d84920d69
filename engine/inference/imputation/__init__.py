"""Multiple imputation: completed tables whose fills carry what the models do not know, of a cell and of the table."""

from bayesloom.engine.inference.imputation.chains import MOST_IMPUTATIONS, Imputer
from bayesloom.engine.inference.imputation.linear import LinearImputer

__all__ = ["MOST_IMPUTATIONS", "Imputer", "LinearImputer"]
