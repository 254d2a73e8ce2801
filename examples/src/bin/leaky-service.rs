//! A chat service that forgets to close some sessions, and how two snapshots find that.
//!
//! `cargo run --bin leaky-service` prints what grew and draws it in `grew.svg`.

use std::collections::HashMap;
use std::error::Error;
use std::ops::Range;

use regex::Regex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

fn main() -> Result<(), Box<dyn Error>> {
    let runtime = tokio::runtime::Runtime::new()?;
    let (client, requests) = mpsc::channel(64);
    runtime.spawn(Service::new()?.serve(requests));

    // One-time set-up is not a leak, so it happens before the first snapshot.
    runtime.block_on(visit(&client, 0..100))?;

    let before = heaplens::snapshot();
    runtime.block_on(visit(&client, 100..1100))?;
    let after = heaplens::snapshot();

    // Every visitor has logged out, so nothing should have grown.
    let diff = after.diff(&before);
    println!("{diff}");
    diff.write_flamegraph("grew.svg")?;
    println!("The flamegraph is in grew.svg.");
    Ok(())
}

struct Request {
    path: String,
    body: String,
    reply: oneshot::Sender<Value>,
}

struct Session {
    history: String,
}

struct Service {
    route: Regex,
    sessions: HashMap<String, Session>,
}

impl Service {
    fn new() -> Result<Self, regex::Error> {
        Ok(Self {
            route: Regex::new("^/users/([A-Za-z0-9]+)/([a-z]+)$")?,
            sessions: HashMap::new(),
        })
    }

    async fn serve(mut self, mut requests: mpsc::Receiver<Request>) {
        while let Some(Request { path, body, reply }) = requests.recv().await {
            let is_ok = self.handle(path, body).is_some();
            let _ = reply.send(json!({ "ok": is_ok }));
        }
    }

    fn handle(&mut self, path: String, body: String) -> Option<()> {
        let (_, [user, action]) = self.route.captures(&path)?.extract();
        let body: Value = serde_json::from_str(&body).ok()?;
        match action {
            "login" => self.log_in(user),
            "say" => self.say(user, body["text"].as_str()?)?,
            "logout" => self.log_out(user),
            _ => return None,
        }
        Some(())
    }

    fn log_in(&mut self, user: &str) {
        let history = String::with_capacity(4096); // This is what leaks.
        self.sessions
            .insert(user.to_lowercase(), Session { history });
    }

    fn say(&mut self, user: &str, text: &str) -> Option<()> {
        let session = self.sessions.get_mut(&user.to_lowercase())?;
        session.history.push_str(text);
        Some(())
    }

    fn log_out(&mut self, user: &str) {
        // The bug: without `to_lowercase`, the session of a name with a capital is never found.
        self.sessions.remove(user);
    }
}

/// Each visitor logs in, says something and logs out. One name in four has a capital.
async fn visit(client: &mpsc::Sender<Request>, visitors: Range<u32>) -> Result<(), Box<dyn Error>> {
    for number in visitors {
        let name = if number % 4 == 0 { "Guest" } else { "guest" };
        for action in ["login", "say", "logout"] {
            let (reply, response) = oneshot::channel();
            let path = format!("/users/{name}{number}/{action}");
            let body = json!({ "text": "hello" }).to_string();
            client.send(Request { path, body, reply }).await?;
            assert_eq!(response.await?["ok"], true);
        }
    }
    Ok(())
}
