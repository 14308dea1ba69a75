"""Alembic's entry point. `cuebot_py.store.schema.migrate` supplies the connection."""

from alembic import context

# Not Alembic's default table, which another program in the same database may be using.
context.configure(
    connection=context.config.attributes["connection"], version_table="cuefarm_version"
)
with context.begin_transaction():
    context.run_migrations()
