"""Made-up tables with the columns that the demo notebooks use in the public ones, and with known answers."""

import numpy as np
import pandas as pd

MISTYPED_PERIOD, MISTYPED_APOGEE = "satellite 1", "satellite 3"


def satellites(n=240):
    """Low and geostationary orbits take turns. One period is in hours, and one apogee has a digit too many."""
    rng = np.random.default_rng(0)
    high = np.arange(n) % 2 == 1
    perigee = np.where(high, rng.normal(35_780, 10, n), rng.uniform(400, 900, n)).round()
    apogee = perigee + rng.integers(20, size=n)
    mass = np.where(high, rng.lognormal(8, 0.3, n), rng.lognormal(4.5, 2.5, n))
    table = pd.DataFrame(
        {
            "Name": [f"satellite {row}" for row in range(n)],
            "Purpose": np.where(high, "Communications", np.where(mass < 50, "Technology Development", "Weather")),
            "Class_of_Orbit": np.where(high, "GEO", "LEO"),
            "Type_of_Orbit": np.where(high, None, rng.choice(["Polar", "Sun-Synchronous"], n)),
            "Perigee_km": perigee,
            "Apogee_km": apogee,
            # Scaled from the geostationary orbit, so that the notebook's own formula is checked.
            "Period_minutes": 1436.07 * ((6378 + (perigee + apogee) / 2) / 42_164) ** 1.5,
            "Launch_Mass_kg": mass,
            "Dry_Mass_kg": mass * rng.uniform(0.4, 0.9, n),
            "Power_watts": mass * rng.lognormal(0.5, 0.3, n),
            "Date_of_Launch": rng.integers(30_000, 42_000, n),
            "Anticipated_Lifetime": np.where(rng.random(n) < 0.2, np.nan, rng.normal(np.where(high, 15, 5))),
            "longitude_radians_of_geo": np.where(high, rng.uniform(-np.pi, np.pi, n), np.nan),
        }
    )
    table.loc[table.Name == MISTYPED_PERIOD, "Period_minutes"] /= 60
    table.loc[table.Name == MISTYPED_APOGEE, "Apogee_km"] *= 10
    return table


def countries(n=150):
    """Life expectancy has a deviation of 8 years, of which all but 1 comes from the country's development."""
    rng = np.random.default_rng(0)
    development = rng.normal(size=n)
    table = pd.DataFrame(
        {
            "life expectancy at birth": rng.normal(68 + 8 * development, 1),
            "income per person": rng.lognormal(8.5 + development, 0.3),
            "infant mortality rate": rng.lognormal(3 - development, 0.1),
            "children per woman": rng.lognormal(1 - 0.3 * development, 0.1),
            "total population": rng.lognormal(16, 2, n),
        }
    )
    return table.mask(rng.random(table.shape) < 0.15).assign(country=[f"country {row}" for row in range(n)])


def hospital_stays(n=600):
    """The diagnoses go together, and so do the drugs. The test and readmission go with nothing."""
    rng = np.random.default_rng(0)
    illness, treated = rng.integers(3, size=n), rng.random(n) < 0.5
    drugs = ["metformin", "insulin", "metformin-pioglitazone"]
    return pd.DataFrame(
        {"encounter_id": np.arange(n), "patient_nbr": rng.integers(10**6, size=n)}
        | {column: rng.choice(["?", "a", "b"], n) for column in ["race", "gender", "weight", "payer_code"]}
        | {f"diag_{k}": [f"V{code}" for code in 10 * illness + rng.integers(3, size=n)] for k in (1, 2, 3)}
        | {"A1Cresult": rng.choice(["None", "Norm", ">7", ">8"], n)}
        | {drug: np.where(treated ^ (rng.random(n) < 0.05), "Steady", "No") for drug in drugs}
        | {"readmitted": rng.choice(["NO", ">30", "<30"], n)}
    )
