//! A commit that takes its lock late does all or nothing. Only Postgres has one.

use claw_tests::postgres::fresh_database;
use sqlx::{Connection as _, Executor, PgConnection};

use super::*;

/// A send that is ready to commit, in a session that held one entry when it was read.
async fn pending_send(store: &Store, key: &SessionKey) -> Locked {
    append(store, key, &["first"]).await;
    let mut locked = store.lock_late_for(key, "run").await.unwrap().unwrap();
    assert!(locked.find_run("run").await.unwrap().is_none());
    locked.append("late", note("late")).await.unwrap();
    locked.start_new(new_run("run"), None).await.unwrap();
    locked
}

async fn assert_changes_nothing(store: &Store, locked: Locked) {
    let session = locked.session.clone();
    assert!(matches!(locked.commit().await, Err(StoreError::NeedsLock)));
    assert!(store.entry(&session, "late").await.unwrap().is_none());
    assert!(store.find_run(&session, "run").await.unwrap().is_none());
    let changes = store
        .changes(&session.key, session.row, 0, 0)
        .await
        .unwrap();
    let mut facts = changes.iter().flat_map(|change| &change.facts);
    assert!(!facts.any(|fact| matches!(fact, Fact::Started { .. })));
}

#[tokio::test]
async fn an_undisturbed_send_is_stored_under_the_row_that_it_announces() {
    let database = fresh_database().await;
    let (store, key) = (
        Store::open_postgres(database.url()).await.unwrap(),
        key("a"),
    );
    let committed = pending_send(&store, &key).await.commit().await.unwrap();
    assert_eq!(path(&store, &key).await, ["first", "late"]);

    let mut locked = store.lock_late_for(&key, "run").await.unwrap().unwrap();
    assert!(locked.held(&committed.assigned[0]).is_some());
    assert!(locked.find_run("run").await.unwrap().is_some());
}

#[tokio::test]
async fn it_gives_way_to_every_other_writer() {
    let database = fresh_database().await;
    let store = Store::open_postgres(database.url()).await.unwrap();

    let late = pending_send(&store, &key("changed")).await;
    append(&store, &key("changed"), &["other"]).await;
    assert_changes_nothing(&store, late).await;
    assert_eq!(path(&store, &key("changed")).await, ["first", "other"]);

    let late = pending_send(&store, &key("changed-late")).await;
    let mut rival = store
        .lock_late(&key("changed-late"))
        .await
        .unwrap()
        .unwrap();
    rival.changed("patch");
    rival.commit().await.unwrap();
    assert_changes_nothing(&store, late).await;

    let late = pending_send(&store, &key("locked")).await;
    let holding = store.lock(&key("locked")).await.unwrap();
    assert_changes_nothing(&store, late).await;
    drop(holding);

    let late = pending_send(&store, &key("deleted")).await;
    let mut deleting = store.lock(&key("deleted")).await.unwrap().unwrap();
    deleting.delete().await.unwrap();
    deleting.commit().await.unwrap();
    assert_changes_nothing(&store, late).await;
}

#[tokio::test]
async fn it_commits_nothing_long_after_its_time() {
    let database = fresh_database().await;
    let store = Store::open_postgres(database.url()).await.unwrap();
    let mut late = pending_send(&store, &key("paused")).await;
    late.now -= 10_000;
    late.session.updated_at -= 10_000;
    assert_changes_nothing(&store, late).await;
}

#[tokio::test]
async fn it_sends_no_write_ahead_of_its_commit() {
    let database = fresh_database().await;
    let store = Store::open_postgres(database.url()).await.unwrap();
    let mut late = pending_send(&store, &key("a")).await;
    let second = late.append("second", note("second")).await;
    assert!(matches!(second, Err(StoreError::NeedsLock)));

    let mut late = store.lock_late(&key("a")).await.unwrap().unwrap();
    let attached = late.attach("first", "file", "text/plain", b"x").await;
    assert!(matches!(attached, Err(StoreError::NeedsLock)));
    let started = late.start_new(new_run("run"), None).await;
    assert!(matches!(started, Err(StoreError::NeedsLock)));

    // Its write cannot be made to depend on the lock.
    let assignment = start(&store, &key("a"), "run").await;
    let mut late = store.lock_late(&key("a")).await.unwrap().unwrap();
    late.reassign(assignment.run, None, false).await.unwrap();
    late.changed("patch");
    assert!(matches!(late.commit().await, Err(StoreError::NeedsLock)));
    let run = store.run(&assignment).await.unwrap().unwrap();
    assert!(run.is_held_by(&assignment));
    assert_eq!(path(&store, &key("a")).await, ["first"]);
}

#[tokio::test]
async fn it_does_not_wait_long_for_a_row_that_sessions_share() {
    let database = fresh_database().await;
    let store = Store::open_postgres(database.url()).await.unwrap();
    let spending = Spending {
        model: "m".into(),
        reported: Default::default(),
        estimated: 1,
    };
    let mut first = store.lock_or_create(&key("a")).await.unwrap();
    first.spend(&spending).await.unwrap();
    first.commit().await.unwrap();
    let mut late = pending_send(&store, &key("a")).await;
    late.spend(&spending).await.unwrap();

    let mut holder = PgConnection::connect(database.url()).await.unwrap();
    holder
        .execute("BEGIN; SELECT 1 FROM token_usage FOR UPDATE")
        .await
        .unwrap();
    assert_changes_nothing(&store, late).await;
    assert_eq!(store.tokens_today(&Tenant::default()).await.unwrap(), 1);
}

#[tokio::test]
async fn a_stricter_default_isolation_or_a_narrow_role_leaves_it_to_the_lock() {
    let database = fresh_database().await;
    let with = async |setting: &str| {
        let url = format!("{}?options=-c%20{setting}", database.url());
        Store::open_postgres(&url).await.unwrap()
    };
    let strict = with("default_transaction_isolation%3Dserializable").await;
    append(&strict, &key("a"), &["first"]).await;
    assert!(strict.lock_late(&key("a")).await.unwrap().is_none());

    let role = format!("narrow_{}", uuid::Uuid::new_v4().simple());
    let grants = format!(
        "CREATE ROLE {role}; GRANT ALL ON SCHEMA public TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}"
    );
    let mut owner = PgConnection::connect(database.url()).await.unwrap();
    owner.execute(sqlx::AssertSqlSafe(grants)).await.unwrap();
    let narrow = with(&format!("role%3D{role}")).await;
    let mut late = narrow
        .lock_late_for(&key("a"), "run")
        .await
        .unwrap()
        .unwrap();
    let started = late.start_new(new_run("run"), None).await;
    assert!(matches!(started, Err(StoreError::NeedsLock)));
    start(&narrow, &key("a"), "run").await;
}
