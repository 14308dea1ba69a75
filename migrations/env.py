"""Alembic's entry point. `cuebot_py.store.database.migrate` supplies the connection."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
with context.begin_transaction():
    context.run_migrations()
