import pytest
import torch
from hypothesis import settings

from model_core.text.corpus import write_corpus

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The long files first, so that no process is left with one at the end."""
    first = "test_recovery", "test_page"
    items.sort(key=lambda item: (item.path.stem not in first, item.path.parent.name != "service"))


@pytest.fixture(autouse=True)
def _one_thread():
    torch.set_num_threads(1)


@pytest.fixture
def corpus_of(tmp_path_factory):
    """A corpus from one text, or from a list of records."""
    return lambda content: write_corpus(tmp_path_factory.mktemp("corpus"), [content])
