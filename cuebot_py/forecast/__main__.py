"""The process that makes forecasts. It reads the farm from the database, and changes nothing."""

import gc
from datetime import UTC, datetime

import sqlalchemy as sa

from cuebot_py.forecast.forecasts import Question, forecast
from cuebot_py.forecast.scenario import Scenario, unfinished_layers
from cuebot_py.forecast.unstored import Unstored
from cuebot_py.startup.workers import serve
from cuebot_py.store.database import open_database, reading
from cuebot_py.store.run_queries import read_farm, read_runs
from cuefarm.errors import Error
from cuefarm.model.forecast import Forecast


def answer(request: tuple[sa.URL, Question, Unstored]) -> list[Forecast] | Error:
    url, question, unstored = request
    database = open_database(url)
    gc.collect()
    gc.disable()  # it would look through the farm again and again, and find nothing
    try:
        with reading(database) as connection:
            farm = read_farm(connection)
            farm.now = datetime.now(UTC)
            runs = read_runs(connection, unfinished_layers(farm))
        unstored.add_to(farm)
        return forecast(Scenario(farm, runs, unstored.progress), question)
    except Error as error:
        return error
    finally:
        database.dispose()


if __name__ == "__main__":
    serve(answer)
