//! A commit that takes its lock late does all or nothing. Only Postgres has one.

use claw_tests::postgres::fresh_database;
use sqlx::{Connection as _, Executor, PgConnection};

use super::*;

/// A late lock from the session as it is now.
async fn lock_late(store: &Store, key: &SessionKey) -> Locked {
    let (session, runs) = store.claim(key).await.unwrap().unwrap();
    let now = crate::clock::now_ms();
    store.lock_late(session, runs, now).await.unwrap().unwrap()
}

async fn send_from(store: &Store, session: Session) -> Locked {
    let now = crate::clock::now_ms();
    let mut locked = store
        .lock_late(session, Vec::new(), now)
        .await
        .unwrap()
        .unwrap();
    locked.append("late", note("late")).await.unwrap();
    locked.start_new(new_run("run"), None).await.unwrap();
    locked
}

/// A send that is ready to commit, in a session that is remembered with one entry.
async fn pending_send(store: &Store, key: &SessionKey) -> Locked {
    send_from(store, append(store, key, &["first"]).await).await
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

    let mut locked = lock_late(&store, &key).await;
    assert!(locked.held(&committed.assigned[0]).is_some());
    assert!(locked.find_run("run").await.unwrap().is_some());
    // What it announces must serve for the next late lock.
    assert_eq!(
        to_json(&committed.change.unwrap().session),
        to_json(&locked.session)
    );
}

#[tokio::test]
async fn its_time_is_the_databases_whatever_the_pod_thinks() {
    let database = fresh_database().await;
    let store = Store::open_postgres(database.url()).await.unwrap();
    let mut late = pending_send(&store, &key("a")).await;
    late.now += 60_000;
    let before = crate::clock::now_ms();
    let Head {
        session_row, at, ..
    } = late.commit().await.unwrap().change.unwrap().head;
    assert!((before..=crate::clock::now_ms()).contains(&at));
    let logged = store.changes(&key("a"), session_row, 1, 0).await.unwrap();
    assert_eq!(logged[0].head.at, at);

    let mut late = lock_late(&store, &key("a")).await;
    let (session, run) = (late.session.clone(), late.runs()[0].clone());
    assert_eq!((run.accepted_at, run.started_at), (at, Some(at)));
    late.now -= 1000;
    late.end_run(run.row, Outcome::Final.into()).await.unwrap();
    let ended_at = late.commit().await.unwrap().session.updated_at;
    let run = store.find_run(&session, "run").await.unwrap().unwrap();
    assert!(run.ended_at == Some(ended_at) && ended_at >= at);
}

#[tokio::test]
async fn a_false_memory_commits_nothing() {
    let database = fresh_database().await;
    let store = Store::open_postgres(database.url()).await.unwrap();
    let session = append(&store, &key("a"), &["first"]).await;
    let falsehoods: [fn(&mut Session); 13] = [
        |it| it.key = key("b"),
        |it| it.key.tenant = Tenant::new("other"),
        |it| it.rev += 1,
        |it| it.position += 1,
        |it| it.session_id.push('x'),
        |it| it.leaf_id = None,
        |it| it.depth += 1,
        |it| it.history_start += 1,
        |it| it.context_start += 1,
        |it| it.label = Some("label".into()),
        |it| it.archived = true,
        |it| it.details.pinned = true,
        |it| it.updated_at -= 1,
    ];
    for falsify in falsehoods {
        let mut remembered = session.clone();
        falsify(&mut remembered);
        assert_changes_nothing(&store, send_from(&store, remembered).await).await;
    }
    send_from(&store, session).await.commit().await.unwrap();
}

#[tokio::test]
async fn a_used_key_is_left_to_the_lock() {
    let database = fresh_database().await;
    let store = Store::open_postgres(database.url()).await.unwrap();
    let mut first = store.lock_or_create(&key("a")).await.unwrap();
    first
        .record_ended(new_run("run"), Outcome::Final.into())
        .await
        .unwrap();
    let late = send_from(&store, first.commit().await.unwrap().session).await;
    assert!(matches!(late.commit().await, Err(StoreError::NeedsLock)));
    assert!(path(&store, &key("a")).await.is_empty());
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
    let mut rival = lock_late(&store, &key("changed-late")).await;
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
    assert_changes_nothing(&store, late).await;
}

#[tokio::test]
async fn it_sends_no_write_ahead_of_its_commit() {
    let database = fresh_database().await;
    let store = Store::open_postgres(database.url()).await.unwrap();
    let mut late = pending_send(&store, &key("a")).await;
    let second = late.append("second", note("second")).await;
    assert!(matches!(second, Err(StoreError::NeedsLock)));

    let mut late = lock_late(&store, &key("a")).await;
    let attached = late.attach("first", "file", "text/plain", b"x").await;
    assert!(matches!(attached, Err(StoreError::NeedsLock)));

    // Only an idle session's run has a row reserved.
    let assignment = start(&store, &key("a"), "run").await;
    let mut late = lock_late(&store, &key("a")).await;
    let queued = late.enqueue(new_run("next"), &note("next")).await;
    assert!(matches!(queued, Err(StoreError::NeedsLock)));

    // Its write cannot be made to depend on the lock.
    let mut late = lock_late(&store, &key("a")).await;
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
    let session = append(&strict, &key("a"), &["first"]).await;
    let is_refused = async |store: &Store| {
        store
            .lock_late(session.clone(), Vec::new(), 0)
            .await
            .unwrap()
            .is_none()
    };
    assert!(is_refused(&strict).await);

    let role = format!("narrow_{}", uuid::Uuid::new_v4().simple());
    let grants = format!(
        "CREATE ROLE {role}; GRANT ALL ON SCHEMA public TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}"
    );
    let mut owner = PgConnection::connect(database.url()).await.unwrap();
    owner.execute(sqlx::AssertSqlSafe(grants)).await.unwrap();
    let narrow = with(&format!("role%3D{role}")).await;
    assert!(is_refused(&narrow).await);
    start(&narrow, &key("a"), "run").await;
}
