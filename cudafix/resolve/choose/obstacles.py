"""What blocks a consumer before any toolkit or compiler is looked at."""

from __future__ import annotations

from itertools import chain

from cudafix.model.finding import Block
from cudafix.resolve.consumer import Consumer
from cudafix.resolve.context import Context
from cudafix.resolve.packages.scope import cannot_import
from cudafix.resolve.rules.driver import driver_obstacle


def first_obstacle(context: Context, consumer: Consumer) -> Block | None:
    """The driver's fault, else that of a package that the consumer imports, else the consumer's own."""
    obstacles = chain(cannot_import(context, consumer.name), consumer.obstacles(context))
    return driver_obstacle(context) or next(obstacles, None)
