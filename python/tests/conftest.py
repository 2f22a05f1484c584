import os
import threading

import pytest
import world


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    os.environ.update(CORDON_HOME=str(folder / "home"), CORDON_CACHE=str(folder / "cache"))
    return folder


@pytest.fixture(scope="session")
def kit(folder):
    return world.build("kit", folder)


@pytest.fixture(scope="session")
def zones(folder):
    return world.build("zones", folder)


@pytest.fixture
def geocoder():
    with world.Geocoder() as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.release.set()
        server.shutdown()
