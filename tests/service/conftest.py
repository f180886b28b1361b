import pytest

from tests.service.processes import Service
from tests.service.servers import Postgres, Redis
from tests.texts import names, prose


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("home")) as service:
        yield service


@pytest.fixture(scope="session")
def prose_job(service):
    return service.finish(
        service.submit(service.upload(prose())["id"], steps=120, checkpoint_every=10)
    )


@pytest.fixture(scope="session")
def names_job(service):
    dataset = service.upload("\n".join(names()), unit="line")
    return service.finish(service.submit(dataset["id"], steps=150))


@pytest.fixture(scope="session")
def redis_url():
    with Redis() as redis:
        yield redis.url


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()
