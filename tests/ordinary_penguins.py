"""The penguins, prepared for tests that count the mistakes that they have planted."""


def without_odd_bills(penguins):
    """The penguins have oddities of their own: bills over three standard deviations from their species' and sex's."""
    bills = penguins.groupby(["species", "sex"])[["bill_length_mm", "bill_depth_mm"]]
    scores = bills.transform(lambda sizes: (sizes - sizes.mean()) / sizes.std())
    return penguins[~scores.abs().gt(3).any(axis=1)].copy()
