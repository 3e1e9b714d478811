//! A batch of calls as script commands. A command has each key once, however many calls it gets.
//!
//! Its one argument is, in Lua's `struct` notation:
//!
//! | Part     | Form                                                                             |
//! |----------|----------------------------------------------------------------------------------|
//! | preamble | `<dBBBBH`: nonce, lists only, rules' bits, keys, groups are guarded, calls' start |
//! | guards   | one for each run of keys that are asked the same                                 |
//! | calls    | their number, then `<BBBH` each: key, marker or 0, group, where its request is   |
//! | requests | each its own format, as `Bc0`, and then its numbers in that                      |

use super::Output;
use super::guard::{Guard, Mode};
use super::scripts;
use crate::model::request::Request;
use hashbrown::HashTable;
use siphasher::sip::SipHasher13;
use std::ops::Range;

/// The script numbers keys and calls in a byte, and adds those numbers to the nonce.
const NONCES_PER_COMMAND: u64 = 256;
const CALL_BYTES: usize = 5;
/// Enough for a lone call's argument.
const ARGUMENT_BYTES: usize = 512;

#[derive(Clone, Copy)]
pub struct Settings {
    clock: usize,
    /// How many of the commands carry the script's source in place of its digest.
    with_source: usize,
    lists_only: bool,
    one_key_per_command: bool,
}

impl Settings {
    pub fn read(numbers: &[f64]) -> (Self, &[f64]) {
        let settings = Self {
            clock: numbers[0] as usize,
            with_source: numbers[1] as usize,
            lists_only: numbers[2] == 1.0,
            one_key_per_command: numbers[3] == 1.0,
        };
        (settings, &numbers[4..])
    }
}

pub struct Call {
    /// Its place in the batch.
    pub number: usize,
    /// Its key's place among the batch's distinct keys.
    pub account: usize,
    request_at: usize,
    marker: Range<usize>,
    /// The same for all calls of a group, and 0 for a call on its own.
    group: u8,
}

pub struct Command {
    pub nonce: u64,
    pub accounts: Range<usize>,
    pub calls: Range<usize>,
    /// Where it lies in the output's bytes, and where its first key does.
    pub span: Range<usize>,
    pub first_key: Range<usize>,
}

/// What it takes to read the replies.
pub struct Batch {
    numbers: Vec<f64>,
    /// Those of one command are in a row, in the order in which they were made.
    pub calls: Vec<Call>,
    pub commands: Vec<Command>,
}

/// One of a batch's distinct keys, and what its calls ask.
struct Account<'a> {
    key: &'a [u8],
    guard: Guard,
    is_grouped: bool,
}

impl Batch {
    pub fn request(&self, call: &Call) -> Request<'_> {
        Request::read(&self.numbers[call.request_at..])
    }

    /// Those of the command at `index`.
    pub fn calls_of(&self, index: usize) -> &[Call] {
        &self.calls[self.commands[index].calls.clone()]
    }

    /// Writes the index of each call's command, and the commands in RESP. In `numbers`, a call is its
    /// key's length, its marker's length, its group, and 1 if a request follows or 0 to repeat the last.
    pub fn encode(
        settings: Settings,
        numbers: &[f64],
        keys: &[u8],
        next_nonce: &mut u64,
        out: &mut Output,
    ) -> Self {
        let (mut calls, mut accounts) = read_calls(numbers, keys);
        let command_of = |call: &Call| usize::from(settings.one_key_per_command) * call.account;
        out.numbers
            .extend(calls.iter().map(|call| command_of(call) as f64));
        let accounts_per_command = if settings.one_key_per_command {
            calls.sort_by_key(|call| call.account);
            1
        } else {
            accounts.len()
        };
        let mut batch = Self {
            numbers: numbers.to_vec(),
            calls,
            commands: Vec::new(),
        };

        let script = scripts::of(accounts[0].guard.rule);
        let (mut argument, mut first_call) = (Vec::with_capacity(ARGUMENT_BYTES), 0);
        for (index, own_accounts) in accounts.chunks_mut(accounts_per_command).enumerate() {
            let accounts = index * accounts_per_command..(index + 1) * accounts_per_command;
            let call_count =
                batch.calls[first_call..].partition_point(|call| call.account < accounts.end);
            // Staying under 2^47 leaves room to add to a nonce within the format's 48 bits.
            *next_nonce = next_nonce.wrapping_add(NONCES_PER_COMMAND) % (1 << 47);
            // Set bit 46. A 32-bit Redis drops it, which is how `reply.rs` detects one.
            *next_nonce |= 1 << 46;
            let mut command = Command {
                nonce: *next_nonce,
                accounts,
                calls: first_call..first_call + call_count,
                span: out.bytes.len()..0,
                first_key: 0..0,
            };
            first_call += call_count;

            let mut markers = Vec::new();
            argument.clear();
            write_guards(settings, command.nonce, own_accounts, &mut argument);
            batch.write_calls(&command, keys, &mut markers, &mut argument);

            let key_count = own_accounts.len() + markers.len();
            write_header(b'*', key_count + 4, &mut out.bytes);
            let mut word = |bytes: &[u8]| write_word(bytes, &mut out.bytes);
            if index < settings.with_source {
                word(b"EVAL");
                word(&script.source(settings.clock));
            } else {
                word(b"EVALSHA");
                word(script.shas[settings.clock].as_bytes());
            }
            word(itoa::Buffer::new().format(key_count).as_bytes());
            command.first_key = word(own_accounts[0].key);
            let later_keys = own_accounts[1..].iter().map(|account| account.key);
            for bytes in later_keys.chain(markers).chain([&argument[..]]) {
                word(bytes);
            }
            command.span.end = out.bytes.len();
            batch.commands.push(command);
        }
        batch
    }

    fn write_calls<'a>(
        &self,
        command: &Command,
        keys: &'a [u8],
        markers: &mut Vec<&'a [u8]>,
        out: &mut Vec<u8>,
    ) {
        let calls = &self.calls[command.calls.clone()];
        out.push(calls.len() as u8);
        let mut at = out.len();
        out.resize(at + CALL_BYTES * calls.len(), 0);
        for run in calls.chunk_by(|one, next| one.request_at == next.request_at) {
            let [low, high] = (out.len() as u16 + 1).to_le_bytes();
            write_numbers(self.request(&run[0]).numbers, out);
            for call in run {
                let marker = match &keys[call.marker.clone()] {
                    [] => 0,
                    key => 1 + place_in(markers, key) as u8,
                };
                let account = (call.account - command.accounts.start + 1) as u8;
                out[at..][..CALL_BYTES].copy_from_slice(&[account, marker, call.group, low, high]);
                at += CALL_BYTES;
            }
        }
    }
}

fn place_in<'a>(list: &mut Vec<&'a [u8]>, key: &'a [u8]) -> usize {
    list.iter()
        .position(|&other| other == key)
        .unwrap_or_else(|| {
            list.push(key);
            list.len() - 1
        })
}

fn read_calls<'a>(numbers: &[f64], keys: &'a [u8]) -> (Vec<Call>, Vec<Account<'a>>) {
    let most = numbers.len() / 4;
    let mut calls = Vec::with_capacity(most);
    let mut accounts = Vec::<Account>::with_capacity(most);
    // A batch is too small for chosen collisions to matter.
    let hash = |key: &[u8]| SipHasher13::new().hash(key);
    let mut places = HashTable::with_capacity(most);
    let (mut at, mut key_at, mut asked) = (0, 0, None);
    while let [key_length, marker_length, group, has_request, ..] = numbers[at..] {
        at += 4;
        if has_request == 1.0 {
            let request = Request::read(&numbers[at..]);
            asked = Some((at, Guard::new(&request)));
            at += request.numbers.len();
        }
        let (request_at, guard) = asked.as_ref().expect("the first call has a request");
        let key = &keys[key_at..key_at + key_length as usize];
        let marker = key_at + key.len()..key_at + key.len() + marker_length as usize;
        key_at = marker.end;

        let place = places.entry(
            hash(key),
            |&account: &usize| accounts[account].key == key,
            |&account| hash(accounts[account].key),
        );
        let account = *place.or_insert(accounts.len()).get();
        match accounts.get_mut(account) {
            Some(known) => known.guard.merge(guard),
            None => accounts.push(Account {
                key,
                guard: guard.clone(),
                is_grouped: false,
            }),
        }
        accounts[account].is_grouped |= group > 0.0;
        calls.push(Call {
            number: calls.len(),
            account,
            request_at: *request_at,
            marker,
            group: group as u8,
        });
    }
    (calls, accounts)
}

fn write_guards(settings: Settings, nonce: u64, accounts: &mut [Account], out: &mut Vec<u8>) {
    let is_guardable = |account: &Account| matches!(account.guard.mode, Mode::Some | Mode::All);
    let are_groups_guarded = accounts
        .iter()
        .all(|account| !account.is_grouped || is_guardable(account));
    for account in accounts.iter_mut().filter(|account| account.is_grouped) {
        account.guard.mode = if are_groups_guarded {
            Mode::Grouped
        } else {
            Mode::General
        };
    }
    out.extend((nonce as f64).to_le_bytes());
    out.extend([
        settings.lists_only.into(),
        accounts
            .iter()
            .fold(0, |bits, account| bits | account.guard.rule_bit()),
        accounts.len() as u8,
        are_groups_guarded.into(),
        0,
        0,
    ]);
    let preamble = out.len();
    for run in accounts.chunk_by(|one, next| one.guard == next.guard) {
        run[0].guard.write(run.len(), out);
    }
    let calls_at = out.len() as u16 + 1;
    out[preamble - 2..preamble].copy_from_slice(&calls_at.to_le_bytes());
}

/// Redis's Lua hashes every byte of an argument, so small numbers take one. A `struct` format comes first.
fn write_numbers(numbers: &[f64], out: &mut Vec<u8>) {
    let is_byte = |number: f64| f64::from(number as u8) == number;
    out.extend([numbers.len() as u8 + 1, b'<']);
    out.extend(
        numbers
            .iter()
            .map(|&it| if is_byte(it) { b'B' } else { b'd' }),
    );
    for &number in numbers {
        match is_byte(number) {
            true => out.push(number as u8),
            false => out.extend(number.to_le_bytes()),
        }
    }
}

fn write_header(kind: u8, length: usize, out: &mut Vec<u8>) {
    out.push(kind);
    out.extend(itoa::Buffer::new().format(length).as_bytes());
    out.extend(b"\r\n");
}

/// Returns where the word lies in `out`.
fn write_word(word: &[u8], out: &mut Vec<u8>) -> Range<usize> {
    write_header(b'$', word.len(), out);
    let start = out.len();
    out.extend(word);
    out.extend(b"\r\n");
    start..start + word.len()
}
