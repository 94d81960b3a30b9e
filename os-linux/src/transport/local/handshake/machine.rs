//! The sessions of one endpoint, and their steps.

use std::collections::VecDeque;

use super::session::{Action, Id, Link, Outcome, Rank, Session, Stage, Stall};

/// `R` tells one endpoint at the far end from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Handshakes<R> {
    sessions: Vec<Option<Session<R>>>,
    /// The sessions that may have something to do.
    work: VecDeque<Id>,
    /// Those that wait for a shortage to pass.
    stalled: Vec<Id>,
}

impl<R> Default for Handshakes<R> {
    fn default() -> Self {
        Self { sessions: Vec::new(), work: VecDeque::new(), stalled: Vec::new() }
    }
}

/// What happens to an endpoint.
impl<R: Copy + Eq> Handshakes<R> {
    /// This side has made a link, and has greeted on a new socket.
    pub fn call(&mut self, remote: R, rank: Rank, region: bool) -> Id {
        let session = Session::new(remote, rank, Stage::Calling, Link::Open);
        self.insert(Session { passes: region, ..session })
    }

    /// A greeting has come on a new socket.
    pub fn called(&mut self, remote: R, rank: Rank, region: bool, stamp: u32) -> Id {
        let stage = if region { Stage::Mapping } else { Stage::Arrived { over: None } };
        self.insert(Session { stamp, ..Session::new(remote, rank, stage, Link::None) })
    }

    /// A session's socket may have something to read, or its peer may have died.
    pub fn readable(&mut self, id: Id) {
        if let Some(Some(session)) = self.sessions.get_mut(id) {
            session.readable = true;
            self.work.push_back(id);
        }
    }

    /// A session's link has ended. `owed` says that this side has closed it, with messages that the
    /// peer has not begun to take.
    pub fn ended(&mut self, id: Id, owed: bool) {
        self.release_partner(id);
        let session = self.get(id);
        (session.link, session.readable) = (Link::Closed, true);
        session.stage = match session.stage {
            stage @ (Stage::Calling | Stage::Answering | Stage::Falling) if owed => stage,
            Stage::Crossed(_) if owed => Stage::Settling,
            // A peer without stamps learns of an end only from the socket.
            Stage::Up if owed && session.stamp != 0 => Stage::Up,
            _ => session.failed(),
        };
        self.schedule(id);
    }

    /// Tries the stalled steps again, or gives them up. Those that have a fallback take it from
    /// `hurry` on.
    pub fn retry(&mut self, now: u64, hurry: u64) {
        for id in std::mem::take(&mut self.stalled) {
            let Some(stall) = self.sessions[id].as_mut().and_then(|it| it.stall.as_mut()) else {
                continue;
            };
            let late = now - *stall.since.get_or_insert(now) >= stall.patience();
            stall.is_due = true;
            if late || (now >= hurry && stall.has_fallback()) {
                let action = stall.action;
                self.get(id).doing = Some(action);
                self.done(id, Outcome::Unable);
            }
            self.readable(id);
        }
    }

    /// How many steps wait for a [`retry`](Self::retry).
    pub fn stalled(&self) -> usize {
        self.stalled.len()
    }

    /// The sessions that have an open link to this endpoint.
    pub fn links_to(&self, remote: R) -> impl Iterator<Item = Id> {
        let has_link = |session: &Session<R>| session.link == Link::Open && !session.is_over();
        self.with(remote).filter(move |(_, session)| has_link(session)).map(|(id, _)| id)
    }

    /// Not while that endpoint waits for an answer: it would take the call for a crossing one.
    pub fn may_call(&self, remote: R) -> bool {
        self.with(remote)
            .all(|(_, session)| !matches!(session.stage, Stage::Arrived { .. } | Stage::Answering))
    }

    /// How many closed links wait for their peers.
    pub fn lingering(&self) -> usize {
        self.sessions.iter().flatten().filter(|session| session.link == Link::Closed).count()
    }

    /// Whether the peers can get all that has been sent without this process.
    pub fn is_flushed(&self) -> bool {
        !self.sessions.iter().flatten().any(Session::is_unsent)
    }
}

/// What the endpoint must do.
impl<R: Copy + Eq> Handshakes<R> {
    /// The next action. Its session does no other before it is [`done`](Self::done).
    pub fn next(&mut self) -> Option<(Id, Action)> {
        while let Some(id) = self.work.pop_front() {
            if self.sessions[id].as_ref().is_some_and(|session| session.doing.is_none())
                && let Some(action) = self.choose(id)
            {
                self.get(id).doing = Some(action);
                return Some((id, action));
            }
        }
        None
    }

    pub fn done(&mut self, id: Id, outcome: Outcome) {
        let session = self.get(id);
        let (action, before) = (session.doing.take().expect("it was asked to"), session.stage);
        let stall = session.stall.take_if(|stall| stall.action == action);
        if let Outcome::Short | Outcome::Stranded = outcome {
            let (stranded, since) = (outcome == Outcome::Stranded, stall.and_then(|it| it.since));
            session.stall = Some(Stall { action, stranded, since, is_due: false });
            if !self.stalled.contains(&id) {
                self.stalled.push(id);
            }
        } else if action == Action::HangUp {
            self.schedule(id);
            self.sessions[id] = None;
            return;
        } else {
            self.get(id).stage = self.follow(id, action, outcome);
        }
        // A call that has just been accepted goes first, so that calls do not pile up.
        if action != Action::Accept {
            self.work.push_front(id);
        }
        if (before, self.get(id).stage) != (Stage::Up, Stage::Up) {
            self.schedule(id);
        }
    }

    fn choose(&mut self, id: Id) -> Option<Action> {
        let wanted = self.step(id);
        let session = self.get(id);
        let listens = session.listens();
        // It may have other things to do by now.
        let watches = (listens && !session.watched).then_some(Action::Watch(true));
        session.stall.take_if(|stall| Some(stall.action) != wanted.or(watches));
        let stall = session.stall;
        let can = |action: &Action| stall.is_none_or(|it| it.action != *action || it.is_due);
        if session.watched && !listens {
            Some(Action::Watch(false))
        } else if let Some(action) = wanted.filter(can) {
            Some(action)
        } else if listens && session.readable {
            Some(if session.stage == Stage::Calling {
                Action::ReadRecord
            } else {
                Action::ReadRings
            })
        } else {
            // One stall at a time. Its retries read the socket meanwhile.
            watches.filter(|action| wanted.is_none() && can(action))
        }
    }

    /// Takes the steps that need no I/O, and returns the one that does.
    fn step(&mut self, id: Id) -> Option<Action> {
        let Session { stage, link, rank, partner, attached, mapped, passes, remote, .. } =
            *self.get(id);
        let unattached = link == Link::Open && !attached && !self.get(id).is_over();
        if let Some(call) = partner.filter(|&call| unattached && self.get(call).mapped) {
            return Some(Action::Attach(call));
        }
        let next = match (stage, partner) {
            (Stage::Mapping, _) => return Some(Action::Map),
            (Stage::Arrived { over }, _) => return self.decide(id, over),
            (Stage::Calling, Some(call)) if rank == Rank::Higher => {
                return Some(Action::Cross(call));
            }
            (Stage::Crossed(_) | Stage::Seeking, None) => {
                let pending = self.with(remote).any(|(_, session)| session.is_undecided());
                return (!pending).then_some(Action::Accept);
            }
            (Stage::Crossed(_), Some(_)) => self.finish_crossing(id),
            (Stage::Seeking, Some(_)) => Stage::Ending,
            (Stage::Answering, _) => return Some(Action::Answer { region: passes }),
            (Stage::Settling, _) if mapped && unattached => return Some(Action::Attach(id)),
            // A peer that cannot map the region will say so, with its first packet.
            (Stage::Settling, _) if passes && !unattached => Stage::Up,
            (Stage::Settling, _) => Stage::Falling,
            (Stage::Falling, _) => return Some(Action::Bridge),
            (Stage::Refusing, _) => return Some(Action::Refuse),
            (Stage::Ending, _) => return Some(Action::End),
            (Stage::Leaving, _) => return Some(Action::HangUp),
            (Stage::Calling | Stage::Taken | Stage::Up | Stage::Bridged | Stage::Ended, _) => {
                return None;
            }
        };
        self.get(id).stage = next;
        self.step(id)
    }

    /// Gives a call to the session whose own it crosses, or else a link.
    fn decide(&mut self, id: Id, over: Option<bool>) -> Option<Action> {
        let Session { remote, rank, stamp, mapped, .. } = *self.get(id);
        let rival = self.with(remote).find(|(_, session)| session.awaits_call());
        let Some((own, rival)) = rival.filter(|_| rank != Rank::Unnamed) else {
            return Some(Action::Open);
        };
        let crosses = match (rival.stage, over) {
            (Stage::Crossed(crossed), _) => crossed == stamp,
            (_, None) => return Some(Action::Probe),
            (Stage::Seeking, Some(over)) => over && mapped,
            // The peer may have answered before it called, or before it gave this call up.
            _ if rival.readable => return None,
            (_, Some(over)) => !over,
        };
        if !crosses {
            return Some(Action::Open);
        }
        if let Some(former) = self.get(own).partner.replace(id) {
            self.get(former).stage = Stage::Arrived { over: Some(true) };
        }
        let call = self.get(id);
        (call.stage, call.rings) = (Stage::Taken, mapped && rank == Rank::Lower);
        self.schedule(id);
        None
    }

    /// The stage that follows an action.
    fn follow(&mut self, id: Id, action: Action, outcome: Outcome) -> Stage {
        let session = self.get(id);
        let (stage, failed) = (session.stage, session.failed());
        match (action, outcome) {
            (Action::Refuse, _) => Stage::Leaving,
            (Action::End, _) => Stage::Ended,
            (Action::Map, Outcome::Done | Outcome::Unable) => {
                session.mapped = outcome == Outcome::Done;
                let is_call = session.link == Link::None;
                if is_call { Stage::Arrived { over: None } } else { Stage::Settling }
            }
            (Action::Probe, _) => {
                let remote = session.remote;
                let links: Vec<_> = self.links_to(remote).collect();
                links.into_iter().for_each(|own| self.readable(own));
                Stage::Arrived { over: Some(outcome == Outcome::Gone) }
            }
            (Action::Open, Outcome::Done | Outcome::Private) => {
                (session.link, session.attached) = (Link::Open, session.mapped);
                (session.passes, session.readable) = (outcome == Outcome::Done, true);
                Stage::Answering
            }
            (Action::Attach(call), Outcome::Done) => {
                // The region may be closed already, and its ring have been read.
                (session.attached, session.readable) = (true, true);
                self.get(id).stamp = self.get(call).stamp;
                stage
            }
            (Action::Attach(_), _) => {
                // That region is used up, so its call cannot become a link either.
                session.partner.take().inspect(|&call| self.get(call).stage = Stage::Refusing);
                failed
            }
            (Action::Answer { .. }, Outcome::Done) => Stage::Settling,
            (Action::Answer { region: true }, Outcome::Unable) => {
                session.passes = false;
                stage
            }
            (Action::Cross(_), Outcome::Done) => self.finish_crossing(id),
            (Action::Watch(watched), Outcome::Done) => {
                session.watched = watched;
                stage
            }
            (Action::Watch(_), _) if stage == Stage::Taken => {
                session.rings = false;
                stage
            }
            (Action::Accept, Outcome::Done) => stage,
            // The call went with the listener, unread.
            (Action::Accept, Outcome::Nothing) if stage != Stage::Seeking => Stage::Settling,
            (Action::Bridge, Outcome::Done) if session.link == Link::Open => Stage::Bridged,
            (Action::ReadRecord, _) => self.hear_answer(id, outcome),
            (Action::ReadRings, _) => self.hear_rings(id, outcome),
            _ => failed,
        }
    }

    fn hear_answer(&mut self, id: Id, outcome: Outcome) -> Stage {
        let taken = self.get(id).partner.map(|call| self.get(call).stamp);
        let session = self.get(id);
        session.readable = false;
        let (is_open, failed) = (session.link == Link::Open, session.failed());
        let next = match outcome {
            Outcome::Nothing => return Stage::Calling,
            Outcome::Crossed { .. } if session.rank != Rank::Lower => failed,
            Outcome::Crossed { stamp } if taken == Some(stamp) => return Stage::Crossed(stamp),
            Outcome::Crossed { stamp } if !is_open => {
                session.stamp = stamp;
                Stage::Settling
            }
            // The link reads a call that the peer has given up since.
            _ if session.attached && is_open => return failed,
            Outcome::Crossed { stamp } => Stage::Crossed(stamp),
            Outcome::Greeting { region: false, .. } => Stage::Falling,
            // A peer passes its region only if it has mapped this side's.
            Outcome::Greeting { stamp, .. } if is_open => {
                session.stamp = stamp;
                Stage::Mapping
            }
            Outcome::Gone if is_open && session.rank != Rank::Unnamed => Stage::Seeking,
            _ => failed,
        };
        self.release_partner(id);
        next
    }

    fn hear_rings(&mut self, id: Id, outcome: Outcome) -> Stage {
        let session = self.get(id);
        session.readable = false;
        match (session.stage, outcome) {
            (Stage::Taken, _) => {
                session.rings = outcome == Outcome::Nothing;
                let remote = session.remote;
                let taker = self.with(remote).find(|(_, session)| session.partner == Some(id));
                taker.map(|(own, _)| own).into_iter().for_each(|own| self.readable(own));
                Stage::Taken
            }
            (stage, Outcome::Nothing) => stage,
            (Stage::Up, Outcome::Packets) => Stage::Falling,
            _ => session.failed(),
        }
    }

    /// Closes the socket that does not stay.
    fn finish_crossing(&mut self, id: Id) -> Stage {
        self.get(id).readable = true;
        if let Some(call) = self.get(id).partner.take() {
            self.get(call).stage = Stage::Leaving;
            self.work.push_back(call);
        }
        Stage::Settling
    }

    /// Lets go of a call that has not crossed after all. It becomes a link unless it has been read.
    fn release_partner(&mut self, id: Id) {
        let Session { attached, rank, .. } = *self.get(id);
        if let Some(call) = self.get(id).partner.take() {
            self.get(call).stage = match (attached, rank) {
                (false, _) => Stage::Arrived { over: None },
                (true, Rank::Lower) => Stage::Leaving,
                (true, _) => Stage::Refusing,
            };
        }
    }

    /// Has a session look at its stage again, and then all others with the same endpoint.
    fn schedule(&mut self, id: Id) {
        let Session { remote, rank, .. } = *self.get(id);
        let mut ids = vec![id];
        if rank != Rank::Unnamed {
            ids.splice(..0, self.with(remote).map(|(other, _)| other).filter(|&other| other != id));
        }
        ids.retain(|id| !self.work.contains(id));
        self.work.extend(ids);
    }

    fn with(&self, remote: R) -> impl Iterator<Item = (Id, &Session<R>)> {
        let all = self.sessions.iter().enumerate().filter_map(|(id, it)| Some((id, it.as_ref()?)));
        all.filter(move |(_, session)| session.remote == remote)
    }

    fn get(&mut self, id: Id) -> &mut Session<R> {
        self.sessions[id].as_mut().expect("an id is good until its session hangs up")
    }

    fn insert(&mut self, session: Session<R>) -> Id {
        let id = self.sessions.iter().position(Option::is_none).unwrap_or(self.sessions.len());
        self.sessions.resize_with(self.sessions.len().max(id + 1), || None);
        self.sessions[id] = Some(session);
        self.work.push_back(id);
        id
    }
}
