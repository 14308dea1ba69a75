"""An agent's token that is bound to a pool."""

import pytest

import cuefarm
from tests.support.waiting import until


def test_the_token_goes_before_the_agents_and_a_wranglers_choice(studio):
    farm = studio.farm
    agent = studio.add_agent("a", "--pool", "secret")
    farm.host("a").set(pool="secret", tags="fast")
    agent.stop()

    made = studio.cli("token", "create", "a", "--role", "agent", "--pool", "cloud").stdout
    (config := studio.folder / "a.toml").touch(0o600)
    config.write_text(made)
    assert {each["name"]: each["pool"] for each in studio.json("token", "list")}["a"] == "cloud"
    with pytest.raises(cuefarm.Refused, match="token 'a' is bound to pool 'cloud'"):
        farm.pool("cloud").delete()

    agent.env = agent.env | {"CUEFARM_CONFIG": str(config)}
    agent.start()
    agent.wait_for(lambda: "to which its token is bound, and not in 'secret'" in agent.output())
    for is_restarted in (False, True):
        if is_restarted:
            studio.server.stop()
            studio.server.start()
            until(lambda: studio.server.output().count("Host a joined") == 3)
        host = farm.host("a").info()
        assert (host.pool, list(host.tags)) == ("cloud", ["fast"])
        with pytest.raises(cuefarm.Refused, match="binds it to pool 'cloud'"):
            farm.host("a").set(pool="secret")
    assert studio.run(["true"], pool="cloud")[0].state == "succeeded"

    farm.revoke_token("a")
    agent.stop()
    until(lambda: studio.host_state() != "up")
    farm.host("a").remove()
    farm.pool("cloud").delete()
    with pytest.raises(cuefarm.InvalidInput, match="Only an agent's token"):
        farm.create_token("ann", "artist", pool="secret")
