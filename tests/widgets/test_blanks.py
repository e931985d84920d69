"""What the Fill blanks panel promises is what the filled table holds."""

import numpy as np
import pandas as pd
from panels import fit, press, text_of

import bayesloom
from bayesloom.widgets.panels import blanks


def test_a_blank_that_does_not_apply_is_not_counted_as_filled(monkeypatch):
    monkeypatch.setattr(blanks, "_MOST_TRIED_COLUMNS", 0)
    rng, is_employed = np.random.default_rng(0), np.arange(180) % 2 == 0
    wages = np.where(is_employed, rng.normal(30, 5, 180), np.nan)
    wages[[0, 2, 4]] = np.nan
    frame = pd.DataFrame({"status": np.where(is_employed, "employed", "retired"), "wage": wages})
    with bayesloom.connect() as db:
        panel = fit(bench := bayesloom.explore(frame, db), 2)["Fill blanks"]
        assert panel.frame["filled"].value_counts().to_dict() == {"does not apply": 90, "yes": 3}
        assert "up to 93 blanks" in text_of(panel)
        press(panel, "Count")
        assert "In all, 3 of 93 blanks" in text_of(panel)
        assert panel.filled["wage"].isna().sum() == 90
        bench.close()
