"""Each row of the table of frameworks has its consumers and its checks."""

from cudafix.data.frameworks import CONSUMER_NAMES, FRAMEWORKS
from cudafix.data.libraries import LIBRARIES, library_of_file
from cudafix.resolve.consumers import CONSUMERS
from cudafix.verify.checks import CHECKS

from support.real import PROJECT


def test_every_consumer_is_in_the_table_and_has_a_check():
    assert {consumer.name for consumer in CONSUMERS} == set(CONSUMER_NAMES)
    assert {spec.consumer for spec in CHECKS} >= {name for row in FRAMEWORKS.values() for name in row.consumers}
    assert all((PROJECT / "templates/nbody" / spec.program).exists() for spec in CHECKS)


def test_the_libraries_that_they_name_are_in_the_table():
    assert {name for consumer in CONSUMERS for name in consumer.libraries + consumer.usual_libraries} <= set(LIBRARIES)
    assert all(library_of_file(stem) for row in FRAMEWORKS.values() for stem in row.opens_by_name)
