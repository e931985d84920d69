"""One module for each family, named as `USING` names it. Each provides what `FamilyModule` describes."""
