//! The program of `docs/finding-a-leak.md`: a mailer with a cache, which is fine, and a leak.
//!
//! It sends about 500 messages a second, 5,000 in all unless its argument gives another number.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;
use std::{env, thread};

const RECENT_KEPT: usize = 200;

struct Message {
    to: String,
    body: String,
}

enum Receipt {
    Delivered,
    Bounced,
}

#[derive(Default)]
struct Mailer {
    /// Sent, and waiting for a receipt.
    unconfirmed: HashMap<u64, Message>,
    /// For the administrator's page.
    recent: VecDeque<Message>,
    sent: u64,
    bounces: u64,
}

impl Mailer {
    fn send(&mut self) {
        self.sent += 1;
        let message = compose(self.sent);
        let receipt = transmit(&message);
        self.unconfirmed.insert(self.sent, message);
        self.settle(self.sent, receipt);
    }

    fn settle(&mut self, id: u64, receipt: Receipt) {
        match receipt {
            Receipt::Delivered => {
                self.recent.truncate(RECENT_KEPT - 1);
                if let Some(message) = self.unconfirmed.remove(&id) {
                    self.recent.push_front(message);
                }
            }
            Receipt::Bounced => self.bounces += 1,
        }
    }
}

fn compose(customer: u64) -> Message {
    let to = format!("customer-{customer}@example.com");
    let body = "Your order is on its way. ".repeat(80);
    Message { to, body }
}

/// One address in ten does not exist.
fn transmit(message: &Message) -> Receipt {
    if message.to.contains("7@") || message.body.is_empty() {
        Receipt::Bounced
    } else {
        Receipt::Delivered
    }
}

fn main() -> Result<(), std::num::ParseIntError> {
    let messages = env::args().nth(1).map_or(Ok(5000), |n| n.parse())?;
    let mut mailer = Mailer::default();
    for _ in 0..messages {
        mailer.send();
        thread::sleep(Duration::from_millis(2));
    }
    println!("sent {}, of which {} bounced", mailer.sent, mailer.bounces);
    Ok(())
}
