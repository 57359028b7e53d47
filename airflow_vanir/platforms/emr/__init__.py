"""Amazon EMR: a ``RunJobFlow`` request in, a sized request and its measurements out."""

POLL_SECONDS = 30
