use super::table::{Digest, Place, Table};
use crate::model::Millis;
use crate::model::request::{Operation, Request};
use crate::rules::State;
use crate::rules::account::Account;

/// Each new id checks this many others, so idle ids go faster than new ones come.
const SWEEP_PER_INSERT: usize = 4;

/// Accounts by id, with a cap on their number.
pub struct Store<S> {
    accounts: Table<Account<S>>,
    longest_window: Millis,
    max_keys: usize,
    last_generation: u64,
    sweep_place: Place,
    /// Ids dropped at the cap while they still counted.
    pub evicted: u64,
    /// What the states have allocated.
    state_bytes: usize,
}

impl<S: State> Store<S> {
    pub fn new(longest_window: Millis, max_keys: usize) -> Self {
        Self {
            accounts: Table::new(),
            longest_window,
            max_keys,
            last_generation: 0,
            sweep_place: 0,
            evicted: 0,
            state_bytes: 0,
        }
    }

    pub fn keys(&self) -> usize {
        self.accounts.len()
    }

    pub fn clear(&mut self) {
        (self.accounts, self.state_bytes) = (Table::new(), 0);
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.keys() * (size_of::<Account<S>>() + 32) + self.state_bytes
    }

    pub fn apply(&mut self, id: Digest, request: &Request, now: Millis, answer: &mut [f64]) {
        let longest = self.longest_window;
        self.last_generation += 1;
        let Some(place) = self.accounts.find(id) else {
            let mut account = Account::new();
            account.advance(request, now, longest, self.last_generation);
            account.apply(request, now, answer);
            if !account.is_idle(now, longest) {
                self.make_room(now);
                self.accounts.insert(id, account);
            }
            return;
        };
        let account = self.accounts.value(place);
        self.state_bytes -= account.state.bytes();
        account.advance(request, now, longest, self.last_generation);
        account.apply(request, now, answer);
        self.state_bytes += account.state.bytes();
        if account.is_idle(now, longest) {
            self.remove(place);
        } else if request.operation() != Operation::Peek {
            self.accounts.mark_seen(place);
        }
    }

    /// Checks up to `budget` accounts, going on from the last sweep, and drops the idle ones.
    pub fn sweep(&mut self, now: Millis, budget: usize) {
        // A removal spends a step without moving on, so a full round can take twice the length.
        for _ in 0..budget.min(2 * self.keys()) {
            if self.sweep_place as usize >= self.keys() {
                self.sweep_place = 0;
            }
            if self.keys() == 0 {
                return;
            } else if self.is_idle(self.sweep_place, now) {
                self.remove(self.sweep_place);
            } else {
                self.sweep_place += 1;
            }
        }
    }

    fn make_room(&mut self, now: Millis) {
        self.sweep(now, SWEEP_PER_INSERT);
        if self.keys() >= self.max_keys {
            let place = self.accounts.least_recent();
            self.evicted += u64::from(!self.is_idle(place, now));
            self.remove(place);
        }
    }

    fn remove(&mut self, place: Place) {
        self.state_bytes -= self.accounts.value(place).state.bytes();
        self.accounts.remove(place);
    }

    fn is_idle(&mut self, place: Place, now: Millis) -> bool {
        let longest = self.longest_window;
        self.accounts.value(place).is_idle(now, longest)
    }
}
