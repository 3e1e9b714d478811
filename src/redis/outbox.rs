use super::call::Call;
use super::fault::Fault;

/// Outcomes on their way to JavaScript.
pub enum Outcomes {
    /// For each call: its ticket, the answer's length, and the answer.
    Answers(Vec<f64>),
    Failures {
        tickets: Vec<f64>,
        fault: Fault,
        /// The calls were sent, and no reply says that they did not run.
        may_have_run: bool,
    },
}

/// Collects outcomes in order, joining neighbours of one sort.
#[derive(Default)]
pub struct Outbox(pub Vec<Outcomes>);

impl Outbox {
    pub fn answer(&mut self, call: &mut Call, packed: &[u8]) {
        let Some(ticket) = call.ticket.take() else {
            return;
        };
        if !matches!(self.0.last(), Some(Outcomes::Answers(_))) {
            self.0.push(Outcomes::Answers(Vec::with_capacity(256)));
        }
        if let Some(Outcomes::Answers(numbers)) = self.0.last_mut() {
            numbers.extend([f64::from(ticket), call.answer_length as f64]);
            let (doubles, _) = packed.as_chunks();
            numbers.extend(doubles.iter().map(|bytes| f64::from_le_bytes(*bytes)));
        }
    }

    pub fn fail(&mut self, call: &mut Call, cause: &Fault, sent: bool) {
        let Some(ticket) = call.ticket.take().map(f64::from) else {
            return;
        };
        match self.0.last_mut() {
            Some(Outcomes::Failures {
                tickets,
                fault,
                may_have_run,
            }) if fault == cause && *may_have_run == sent => tickets.push(ticket),
            _ => self.0.push(Outcomes::Failures {
                tickets: vec![ticket],
                fault: cause.clone(),
                may_have_run: sent,
            }),
        }
    }
}
