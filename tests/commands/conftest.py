import pytest
from store_support import MODELLED, Session, two_groups


@pytest.fixture
def db():
    with Session() as session:
        session.connection.import_frame("t", two_groups())
        yield session


@pytest.fixture
def modelled(db):
    db(MODELLED)
    return db


@pytest.fixture
def fitted(modelled):
    modelled("ANALYZE m")
    return modelled
