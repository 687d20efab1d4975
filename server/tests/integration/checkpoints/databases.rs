//! A checkpoint that is taken while a database commits holds every commit that was acknowledged before it.

use super::{restore, take};
use crate::harness::{Program, Sandbox, Server};

/// `count` prints how many rows there are, and `check` what must be `whole`.
async fn restores_whole(sandbox: &Sandbox, start: &str, count: &str, (check, whole): (&str, &str)) {
    let mut taken = Vec::new();
    for _ in 0..2 {
        let at_least = taken.last().map_or(0, |(_, rows)| *rows) + 300;
        sandbox.until(&format!("test $({count}) -gt {at_least}")).await;
        let rows: u64 = sandbox.sh(count).await.parse().unwrap();
        taken.push((take(sandbox).await, rows));
    }
    let mut later = u64::MAX;
    for (checkpoint, acknowledged) in taken.into_iter().rev() {
        restore(sandbox, &[&checkpoint]).await;
        sandbox.sh(start).await;
        assert_eq!(sandbox.sh(check).await, whole);
        let rows: u64 = sandbox.sh(count).await.parse().unwrap();
        assert!(
            (acknowledged..later).contains(&rows),
            "{rows} rows, of which {acknowledged} were acknowledged"
        );
        later = rows;
    }
}

#[tokio::test]
async fn sqlite_is_whole_after_a_restore() {
    let server = Server::start().await;
    let sandbox = server.sandbox("ledger").await;
    sandbox.write("ledger.py", include_str!("../fixtures/ledger.py")).await;
    for mode in ["wal", "delete"] {
        sandbox.launch(&format!("python3 ledger.py {mode}.db {mode}")).await;
    }
    sandbox.until("test $(stat -c %s delete.db) -gt 100000").await;
    let check = "for file in wal.db delete.db; do sqlite3 $file 'PRAGMA integrity_check; SELECT sum(amount), count(*) % 3 FROM entries'; done";
    let count = "sqlite3 -cmd '.timeout 9000' wal.db 'SELECT max(rowid) FROM entries'";
    restores_whole(&sandbox, "true", count, (check, "ok\n0|0\nok\n0|0")).await;
}

/// The host's, since a test's sandbox reaches no registry. It brings the libraries that the image lacks.
async fn install_postgresql(sandbox: &Sandbox) {
    let pack = r#"bin=$(ls -dv /usr/lib/postgresql/*/bin | tail -1)
        libraries=$(ldd $bin/{postgres,initdb,psql,pgbench} | awk '/=>/ { print $3 }' | sort -u)
        tar -chP --exclude=bitcode --transform 's,^.*/\(lib[^/]*\.so[^/]*\)$,/opt/libraries/\1,' ${bin%/bin} /usr/share/postgresql $libraries"#;
    let archive = Program::new("bash").args(&["-ec", pack]).run().await;
    assert_eq!(archive.code, 0, "{}", archive.stderr);
    let unpack = "sudo tar -xP; cd /opt/libraries
        for file in *; do /sbin/ldconfig -p | grep -qF \" $file \" || /sbin/ldconfig -p | grep -qF \"/$file\" || sudo mv $file /usr/local/lib; done
        sudo ldconfig; sudo ln -s /usr/lib/postgresql/*/bin/* /usr/local/bin";
    sandbox.exec(&["--", "bash", "-ec", unpack]).stdin(archive.stdout).ok().await;
}

#[tokio::test]
async fn postgresql_is_whole_after_a_restore() {
    let server = Server::start().await;
    let sandbox = server
        .sandbox_with(&[
            "bank",
            "--size",
            "small",
            "--env",
            "PGHOST=localhost",
            "--env",
            "PGDATABASE=postgres",
        ])
        .await;
    install_postgresql(&sandbox).await;
    let start = "setsid pg_ctl -D data -l server.log -o '-k /tmp' -t 300 start >/dev/null";
    sandbox.sh(&format!("initdb --data-checksums --no-locale -D data; {start}; pgbench -iq")).await;
    sandbox.launch("pgbench --client 3 --time 900").await;
    let balances =
        ["abalance) FROM pgbench_accounts", "tbalance) FROM pgbench_tellers", "delta) FROM pgbench_history"];
    let sums = balances.map(|rest| format!("SELECT sum({rest}")).join(" UNION ");
    let check = format!("psql -Atc 'SELECT count(*) FROM ({sums}) AS sums'");
    let count = "psql -Atc 'SELECT count(*) FROM pgbench_history'";
    // Its lock files name a process of the boot before, whose number another may have now.
    restores_whole(
        &sandbox,
        &format!("rm -f data/postmaster.pid /tmp/.s.PGSQL*; {start}"),
        count,
        (&check, "1"),
    )
    .await;
}

#[tokio::test]
async fn a_fragmented_disk_that_is_being_written_is_copied_at_one_instant() {
    let server = Server::start().await;
    let sandbox = server.sandbox_with(&["scattered", "--size", "small", "--no-auto-checkpoints"]).await;
    sandbox.write("scatter.py", include_str!("../fixtures/scatter.py")).await;
    sandbox.sh("python3 scatter.py make").await;
    take(&sandbox).await;
    sandbox.sh("python3 scatter.py fragment").await;
    sandbox.launch("python3 scatter.py write").await;
    let mut taken = Vec::new();
    for round in 1..=4 {
        sandbox.until(&format!("test $(cat count) -gt {}", 20 * round)).await;
        taken.push(take(&sandbox).await);
    }
    let mut earlier = 0;
    for checkpoint in taken {
        restore(&sandbox, &[&checkpoint]).await;
        let writes: u32 = sandbox.sh("python3 scatter.py check").await.parse().unwrap();
        assert!(writes > earlier.max(20));
        earlier = writes;
    }
}
