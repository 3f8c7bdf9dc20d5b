//! `run_sql`, on SQLite and on real PostgreSQL and MariaDB servers.

use std::{net::TcpListener, process::Stdio};

use crate::support::*;

const PASSWORD: &str = "p@ss:w/rd-0123";

fn sql(query: &str) -> Step {
    call("run_sql", json!({"query": query}))
}

fn on(database: &str, query: &str) -> Step {
    call("run_sql", json!({"database": database, "query": query}))
}

#[test]
fn on_a_file_reads_run_writes_ask_and_undo_covers_them() {
    let sandbox = Sandbox::new();
    assert_has(sandbox.err(on("a.db", "select 1")), "no database a.db");
    let create =
        "create table t(a, b references u on delete cascade); insert into t values (1.0, null), ('x\ty', x'00')";
    assert_has(sandbox.turn(&[], [on("a.db", create)]).stderr, "--allow 'Sql(a.db)'");
    assert_eq!(
        sandbox
            .turn(&["--allow", "Sql(a.db)"], [on("a.db", &create.replace(" references u on delete cascade", ""))])
            .ok(0),
        "[2 rows changed]"
    );

    let reads =
        ["-- all\nSELECT * from t;", "pragma table_info(t)", "select date(0, 'unixepoch') d, '{\"a\":2}' ->> 'a' j"];
    let run = sandbox.turn(&["--mode", "plan"], reads.map(|query| on("a.db", query)));
    assert_eq!([run.ok(0), run.ok(2)], ["a\tb\n1.0\tNULL\nx\\ty\t[1 bytes]\n", "d\tj\n1970-01-01\t2\n"]);
    run.ok(1);

    let before = sandbox.tree();
    let writes = ["select 1; update t set a = 2", "with x as (select 1) update t set a = 2", "pragma user_version(3)"];
    let run = sandbox.turn(&[], writes.map(|query| on("a.db", query)));
    ["approval", "set write=true", "approval"].iter().enumerate().for_each(|(at, said)| assert_has(run.err(at), said));
    assert_has(sandbox.turn(&["--approval", "all"], [on("a.db", "drop table t")]).err(0), "may delete");
    for query in ["attach '../b.db' as b", "attach '../b' || '.db' as b", "vacuum into '../b.db'"] {
        assert_has(sandbox.err(on("a.db", query)), "authoriz");
    }
    assert_has(sandbox.err(on("a.db", "begin; delete from t")), "rolled back");
    assert!(sandbox.tree() == before && !sandbox.has("../b.db"));
    assert_has(sandbox.err(on("a.db", "delete from t; oops")), "1 statement before it took effect");
    sandbox.slash("/undo");
    assert_eq!(sandbox.tree(), before);
}

#[test]
fn an_endless_result_is_cut_and_rules_hold_by_either_name() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"databases": {"App": "data/app.db"}}));
    sandbox.write("data/app.db", "");
    let rows = sandbox.ok(sql("with recursive n(i) as (select 1 union all select i + 1 from n) select i from n"));
    assert!(rows.len() < 33_000 && rows.contains("[There are more rows"));
    for (rule, name) in
        [("Sql(app)", "APP"), ("Sql(app)", "./data/app.db"), ("Read(data/**)", "data/app.db"), ("Read(data/**)", "app")]
    {
        assert_has(sandbox.turn(&["--yolo", "--deny", rule], [on(name, "select 1")]).err(0), "denies");
    }
    assert_has(
        sandbox.err(on("postgres://127.0.0.1:9/x", "select 1")),
        "only by a connection's name. The connections are: app.",
    );
}

/// A server in the sandbox's home, which ends with the test.
struct Daemon(std::process::Child);

impl Daemon {
    fn start(sandbox: &Sandbox, script: &str, probe: &str) -> Self {
        sandbox.shell("chmod 755 ..; mkdir -m 777 ../db");
        let mut command = sandbox.isolated("sh");
        command.args(["-ec", script]).current_dir(sandbox.path("../db")).stdout(Stdio::null()).stderr(Stdio::null());
        // PostgreSQL refuses to run as root.
        if nix::unistd::geteuid().is_root() {
            std::os::unix::process::CommandExt::uid(&mut command, 65534);
        }
        let daemon = Self(command.spawn().unwrap());
        wait_until("the server answers", || {
            sandbox.isolated("sh").args(["-c", probe]).output().unwrap().status.success()
        });
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        kill(self.0.id(), nix::sys::signal::Signal::SIGTERM);
        let _ = self.0.wait();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn check_server(sandbox: &Sandbox, escapes: &[&str]) {
    let fill = || sql("create table t(a int, b text); insert into t values (1, 'ü'), (2, null)");
    assert_has(sandbox.turn(&[], [fill()]).err(0), "may change the database shop");
    sandbox.turn(&["--allow", "Sql(shop)"], [fill()]).ok(0);
    let rows = || sandbox.turn(&[], [sql("select * from t order by a;")]).ok(0);
    assert!(rows().starts_with("a\tb\n1\tü\n2\tNULL"), "{}", rows());
    assert_has(sandbox.err(sql("select nothing_here from t")), "nothing_here");
    let before = rows();
    for query in escapes {
        sandbox.turn(&[], [sql(query)]).err(0);
    }
    for query in ["\\! touch escaped", "system touch escaped", "select 1;\n\\! touch escaped"] {
        sandbox.err(sql(query));
    }
    assert_eq!((rows(), sandbox.has("escaped")), (before, false));
}

#[test]
fn postgresql_enforces_that_a_read_only_reads() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let script = format!(
        "PATH=$PATH:$(echo /usr/lib/postgresql/*/bin | tr ' ' :); echo '{PASSWORD}' >pw
        initdb -N -D data -U app -E UTF8 --pwfile pw -A scram-sha-256; exec postgres -D data -p {port} -h 127.0.0.1 -k . -F"
    );
    let _server = Daemon::start(&sandbox, &script, &format!("pg_isready -h 127.0.0.1 -p {port}"));
    sandbox.configure(json!({"databases": {"shop": format!("postgres://app:{PASSWORD}@127.0.0.1:{port}/postgres")}}));
    let escapes = [
        "with gone as (delete from t returning a) select * from gone",
        "explain analyze update t set a = 3",
        "select 1; commit; delete from t",
        "select * into u from t",
        "select set_config('transaction_read_only', 'off', false)",
    ];
    check_server(&sandbox, &escapes);
    assert_lacks(sandbox.run(&["config", "export"]).exits(0).stdout, PASSWORD);
}

#[test]
fn mariadb_enforces_that_a_read_only_reads() {
    let (mut sandbox, port) = (Sandbox::new(), free_port());
    let script = format!(
        "PATH=$PATH:/usr/sbin; options=\"--no-defaults --datadir=$PWD/data --innodb-log-file-size=4M\"
        echo \"create database shop;
        grant all on *.* to app@'127.0.0.1' identified by '{PASSWORD}';\" >start.sql
        mariadb-install-db $options --skip-test-db
        exec mariadbd $options --skip-name-resolve --port={port} --bind-address=127.0.0.1 --socket=$PWD/socket --init-file=$PWD/start.sql"
    );
    let _server = Daemon::start(&sandbox, &script, &format!("mariadb -h 127.0.0.1 -P {port} -u app -p{PASSWORD} shop"));
    sandbox.set("SHOP_PASSWORD", PASSWORD);
    sandbox.configure(json!({"databases": {"shop": format!("mysql://app:${{SHOP_PASSWORD}}@127.0.0.1:{port}/shop")}}));
    sandbox.ok(sql("create sequence s"));
    check_server(&sandbox, &["select nextval(s)", "select 1; commit; delete from t", "select 1 into outfile 'x'"]);
    assert_has(sandbox.run(&["config", "export"]).stdout, "${SHOP_PASSWORD}");
}

#[test]
fn undo_keeps_the_rows_in_a_log_and_a_foreign_key_pragma_hides_no_delete() {
    let sandbox = Sandbox::new();
    let fill = "c.executescript('pragma journal_mode=wal; create table t(a); insert into t values (1), (2)')";
    sandbox.shell(&format!(r#"python3 -c "import os, sqlite3; c = sqlite3.connect('a.db'); {fill}; os._exit(0)""#));
    let delete = || on("a.db", "PRAGMA foreign_keys = ON; DELETE FROM t");
    assert_has(sandbox.turn(&["--approval", "all"], [delete()]).err(0), "may delete");
    sandbox.ok(delete());
    sandbox.slash("/undo");
    assert_eq!(sandbox.ok(on("a.db", "select count(*) n from t")), "n\n2\n");
    assert_has(sandbox.err(on("a.db", "select hex(zeroblob(20000000))")), "too big");
}
