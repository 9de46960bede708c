"""Who gets into the REST catalog, and what they may do there."""

import base64
from urllib.parse import urlencode

import pyarrow as pa
import pytest
from pyiceberg.exceptions import ForbiddenError

from harness import fails
from rest_client import RestClient, table_path

NOT_AUTHORIZED = (401, "NotAuthorizedException")
COMMENT = {"requirements": [], "updates": [{"action": "set-properties", "updates": {"comment": "x"}}]}


def token(client, headers=None, **form):
    return client.send("POST", "oauth/tokens", urlencode({"grant_type": "client_credentials", **form}), headers)


def test_a_secret_is_shown_once_and_can_be_revoked(db, client, user):
    assert user.secret[-64:] not in str(db.rows("TABLE firn.rest_secret_records")) + db.dump() + db.cluster.log()
    assert db.column("SELECT role::text FROM firn.rest_secrets ORDER BY created_at") == ["postgres", user.role]
    others = db.value("SELECT id FROM firn.rest_secrets WHERE role = 'postgres'::regrole")
    session = db.session()
    session.run(f"SET ROLE {user.role}")
    fails(session, "TABLE firn.rest_secret_records", "42501")
    fails(session, "SELECT firn.create_rest_secret(%s)", "42501", user.role)
    db.run(f"GRANT EXECUTE ON FUNCTION firn.create_rest_secret TO {user.role}")
    fails(session, "SELECT firn.create_rest_secret('postgres')", "42501")
    fails(session, "SELECT firn.revoke_rest_secret(%s)", "42704", others)
    second = RestClient(db, user.role, session.value("SELECT firn.create_rest_secret(%s)", user.role))
    user.ok("GET", "config")
    session.run("SELECT firn.revoke_rest_secret(id) FROM (TABLE firn.rest_secrets ORDER BY created_at LIMIT 1) first")
    assert user.refused("GET", "config") == NOT_AUTHORIZED
    second.ok("GET", "config")
    client.ok("GET", "config")


def test_there_is_no_way_in_without_a_secret(db, client, user):
    _, database, role, random = user.secret.split("_")
    superuser = client.secret.split("_")[2]
    forged = [f"firn_{database}_{other}_{random}" for other in (superuser, 0, 4_000_000_000)]
    forged += [f"firn_{other}_{role}_{random}" for other in (1, 4, 4_000_000_000)]
    for secret in (" ", "x", user.secret[:-1] + "x", *forged):
        stranger = RestClient(db, secret=secret)
        for method, path in (("GET", "config"), ("POST", "namespaces"), ("GET", "nothing")):
            assert stranger.refused(method, path) == NOT_AUTHORIZED, secret


def test_oauth(user):
    granted = token(user, client_id=user.role, client_secret=user.secret).body
    assert granted["token_type"] == "bearer"
    assert user.send("GET", "config", headers={"Authorization": f"Bearer {granted['access_token']}"}).status == 200
    basic = base64.b64encode(f"{user.role}:{user.secret}".encode()).decode()
    assert token(user, {"Authorization": f"Basic {basic}"}).body == granted
    exchange = "urn:ietf:params:oauth:grant-type:token-exchange"
    assert token(user, grant_type=exchange, subject_token=granted["access_token"]).body == granted
    for form in ({"client_id": "postgres", "client_secret": user.secret}, {"client_id": user.role}):
        answer = token(user, **form)
        assert (answer.status, answer.body["error"]) == (401, "invalid_client")
    assert token(user, grant_type="password").body["error"] == "unsupported_grant_type"


@pytest.mark.parametrize(
    ("bar", "lift"),
    [
        ("ALTER ROLE {role} NOLOGIN", "ALTER ROLE {role} LOGIN"),
        ("ALTER ROLE {role} VALID UNTIL 'yesterday'", "ALTER ROLE {role} VALID UNTIL 'infinity'"),
        ("REVOKE CONNECT ON DATABASE {db} FROM PUBLIC", "GRANT CONNECT ON DATABASE {db} TO {role}"),
        ("ALTER DATABASE {db} ALLOW_CONNECTIONS false", "ALTER DATABASE {db} ALLOW_CONNECTIONS true"),
    ],
)
def test_what_keeps_a_role_from_connecting_counts_at_once(db, user, bar, lift):
    user.ok("GET", "config")
    db.as_admin(bar.format(role=user.role, db=db.name))
    assert user.refused("GET", "config") == NOT_AUTHORIZED
    db.run("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = %s", user.role)
    assert user.refused("GET", "config") == NOT_AUTHORIZED
    db.as_admin(lift.format(role=user.role, db=db.name))
    user.ok("GET", "config")


def test_grants_and_row_security_decide(db, user):
    db.run("CREATE SCHEMA s; CREATE TABLE s.t USING iceberg AS SELECT 1::int8 AS id")
    path, grant = table_path("t", "s"), lambda what: db.run(f"GRANT {what} TO {user.role}")
    assert user.ok("GET", "namespaces")["namespaces"] == [["public"]]
    grant("USAGE ON SCHEMA s")
    assert user.ok("GET", "namespaces/s/tables")["identifiers"] == []
    assert user.refused("GET", path) == user.refused("POST", path, COMMENT) == (404, "NoSuchTableException")
    grant("SELECT ON s.t")
    table, new = user.catalog().load_table("s.t"), pa.table({"id": [2]})
    with pytest.raises(ForbiddenError):
        table.append(new)
    grant("INSERT ON s.t")
    table.append(new)
    with pytest.raises(ForbiddenError):
        table.delete("id = 1")
    renaming = {"source": {"namespace": ["s"], "name": "t"}, "destination": {"namespace": ["s"], "name": "u"}}
    schema = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}
    for request in (
        ("POST", path, COMMENT),
        ("DELETE", path),
        ("POST", "tables/rename", renaming),
        ("POST", "namespaces", {"namespace": ["mine"]}),
        ("POST", "namespaces/s/properties", {"updates": {"a": "b"}}),
        ("DELETE", "namespaces/s"),
        ("POST", "namespaces/s/tables", {"name": "u", "schema": schema, "stage-create": True}),
    ):
        assert user.refused(*request) == (403, "ForbiddenException"), request
    grant("CREATE ON SCHEMA s")
    assert user.refused("POST", "namespaces/s/tables", {"name": "u", "schema": schema, "location": "/etc"})[0] == 403
    registration = {"name": "u", "metadata-location": table.metadata_location}
    assert user.refused("POST", "namespaces/s/register", registration)[0] == 403
    user.ok("POST", "namespaces/s/tables", {"name": "u", "schema": schema})
    assert db.value("SELECT relowner::regrole::text FROM pg_class WHERE oid = 's.u'::regclass") == user.role
    db.run("ALTER TABLE s.t ENABLE ROW LEVEL SECURITY")
    assert user.refused("GET", path)[0] == user.refused("POST", path, {"requirements": [], "updates": []})[0] == 403
    assert db.column("TABLE s.t ORDER BY 1") == [1, 2]


def test_the_session_is_the_roles_own(db, user):
    db.run(
        f"""CREATE TABLE seen (name text); GRANT ALL ON seen TO PUBLIC;
            GRANT CREATE ON DATABASE {db.name} TO {user.role};
            CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$
            BEGIN RESET SESSION AUTHORIZATION; INSERT INTO seen VALUES (session_user); END $$;
            CREATE EVENT TRIGGER note ON ddl_command_end EXECUTE FUNCTION note()"""
    )
    user.ok("POST", "namespaces", {"namespace": ["mine"]})
    assert db.column("TABLE seen") == [user.role]
    db.run(f"ALTER ROLE {user.role} SET default_transaction_read_only = on")
    db.run("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = %s", user.role)
    assert user.refused("DELETE", "namespaces/mine")[0] == 403
