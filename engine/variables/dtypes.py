"""pandas dtypes as JSON, in spellings that mean the same to every version of pandas."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa


def plain(value: Any) -> Any:
    """A NumPy scalar as Python's own, and a tuple as a list."""
    if isinstance(value, tuple):
        return [plain(part) for part in value]
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def label_to_json(label: Any) -> Any:
    """A label as JSON; None if it could not be rebuilt from that."""
    if isinstance(label, pd.Interval) and isinstance(plain(label.left), int | float):
        return {"left": plain(label.left), "right": plain(label.right), "closed": label.closed}
    return label if isinstance(label := plain(label), str | int | float) else None


def label_from_json(described: Any) -> Any:
    return pd.Interval(**described) if isinstance(described, dict) else described


def dtype_to_json(dtype: Any) -> dict[str, Any] | None:
    """A dtype as JSON; None if it could not be rebuilt from that."""
    described: dict[str, Any] = {"name": str(dtype)}
    if isinstance(dtype, pd.CategoricalDtype):
        categories = [label_to_json(category) for category in dtype.categories]
        if None in categories:
            return None
        return {"categories": categories, "ordered": bool(dtype.ordered)}
    if isinstance(dtype, pd.SparseDtype):
        return {"sparse": str(dtype.subtype), "fill": label_to_json(dtype.fill_value)}
    if isinstance(dtype, pd.ArrowDtype) and pa.types.is_decimal128(kind := dtype.pyarrow_dtype):
        return {"decimal": [kind.precision, kind.scale]}
    if isinstance(dtype, pd.ArrowDtype) and not getattr(dtype.pyarrow_dtype, "tz", None):
        described = {"arrow": str(dtype.pyarrow_dtype)}
    elif isinstance(dtype, pd.StringDtype) and dtype.na_value is pd.NA:
        described = {"name": f"string[{dtype.storage}]"}
    try:
        dtype_from_json(described)
    except (TypeError, ValueError, NotImplementedError):
        return None
    return described


def dtype_from_json(described: dict[str, Any]) -> Any:
    if "categories" in described:
        return pd.CategoricalDtype(list(map(label_from_json, described["categories"])), described["ordered"])
    if "sparse" in described:
        return pd.SparseDtype(described["sparse"], described["fill"])
    if "decimal" in described:
        return pd.ArrowDtype(pa.decimal128(*described["decimal"]))
    if "arrow" in described:
        return pd.ArrowDtype(pa.type_for_alias(described["arrow"]))
    # pandas 2 keeps text as objects.
    return pd.Series([""]).dtype if described["name"] == "str" else pd.api.types.pandas_dtype(described["name"])
