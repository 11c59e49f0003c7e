//! `warpwatch top`: GPUs, pods, processes and calls, live.

mod history;
mod plain;
mod screen;
mod state;
mod tables;

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::thread;
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::sleep;
use warpwatch_model::Observation;

use self::state::{Outcome, State};
use crate::view::View;
use crate::{Client, text, window};

const PERIOD: Duration = Duration::from_secs(1);
/// Sources report about once in a period, so a rate over a single one would now and then have nothing in it.
const PERIODS_FOR_A_RATE: u32 = 2;

/// With `once`, or without a terminal, prints one snapshot.
pub async fn run(client: &Client, once: bool) -> Result<(), String> {
    let first = client.observe().await?;
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    if once || is_dumb || !io::stdout().is_terminal() || !io::stdin().is_terminal() {
        sleep(PERIOD * PERIODS_FOR_A_RATE).await;
        let second = client.observe().await?;
        let view = View::between(if window::follows(&first, &second) { &first } else { &second }, &second);
        return text::print(plain::render(&view)).map_err(|error| error.to_string());
    }
    let outcome = match ratatui::try_init() {
        Ok(mut terminal) => interact(&mut terminal, client, first).await,
        Err(error) => Err(error),
    };
    let restored = ratatui::try_restore();
    outcome.and(restored).map_err(|error| format!("the terminal failed: {error}"))
}

async fn interact(terminal: &mut DefaultTerminal, client: &Client, first: Observation) -> io::Result<()> {
    let [terminate, hangup, interrupt] =
        [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt()].map(signal);
    let (mut terminate, mut hangup, mut interrupt) = (terminate?, hangup?, interrupt?);
    let (mut state, mut events) = (State::new(View::between(&first, &first)), terminal_events()?);
    let (sender, mut views) = mpsc::channel(1);
    let mut watching = std::pin::pin!(watch(client, first, sender));
    loop {
        terminal.draw(|frame| screen::draw(frame, &state))?;
        tokio::select! {
            () = &mut watching => {}
            Some(view) = views.recv() => state.update(view),
            event = events.recv() => match event.transpose()? {
                Some(Event::Key(key)) if key.kind == KeyEventKind::Press && state.press(key) == Outcome::Quit => return Ok(()),
                Some(_) => {}
                None => return Ok(()),
            },
            _ = terminate.recv() => return Ok(()),
            _ = hangup.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
        }
    }
}

/// Outlasts an agent that goes away.
async fn watch(client: &Client, first: Observation, views: mpsc::Sender<Result<View, String>>) {
    let mut recent = VecDeque::from([first]);
    loop {
        sleep(PERIOD).await;
        let view = client.observe().await.map(|newest| {
            recent.retain(|earlier| window::follows(earlier, &newest));
            let view = View::between(recent.front().unwrap_or(&newest), &newest);
            recent.push_back(newest);
            recent.drain(..recent.len().saturating_sub(PERIODS_FOR_A_RATE as usize));
            view
        });
        let _ = views.send(view).await;
    }
}

fn terminal_events() -> io::Result<mpsc::Receiver<io::Result<Event>>> {
    let (sender, events) = mpsc::channel(1);
    thread::Builder::new().name("keys".into()).spawn(move || while sender.blocking_send(event::read()).is_ok() {})?;
    Ok(events)
}
