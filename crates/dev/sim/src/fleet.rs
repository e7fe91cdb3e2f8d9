//! Hosts that start together and then meet one outage: how hard do they hit the issuer?

use std::ops::Range;

use freshcred_core::policy::Policy;
use freshcred_core::{Demand, maintenance};

use crate::host::engine;
use crate::sources;
use crate::state::issuer::{Issuer, Outage, Terms};
use crate::units::{MINUTE, SECOND, Time, millis};
use crate::world::{self, Caller, World};

const OUTAGE: Time = 10 * MINUTE;
const END: Time = 240 * MINUTE;

/// By then the hosts have drifted apart.
const STEADY: Range<Time> = 150 * MINUTE..END;

/// Each case's name, the lifetime of its tokens, and when its outage begins.
pub(crate) const CASES: [(&str, Time, Time); 3] = [
    ("1 h tokens; only checks fall in the outage", 60 * MINUTE, 12 * MINUTE),
    ("1 h tokens; every refresh falls in it", 60 * MINUTE, 39 * MINUTE),
    ("15 min tokens; all expire in it", 15 * MINUTE, 9 * MINUTE),
];

/// Requests a second at the issuer.
pub(crate) struct Load {
    pub(crate) steady: f64,
    /// The busiest second before the outage (the first logins aside), during it, and after it.
    pub(crate) peaks: [f64; 3],
}

pub(crate) fn load(hosts: u64, life: Time, outage_at: Time) -> Load {
    let during = outage_at..outage_at + OUTAGE;
    let mut seconds = vec![0.0; (END / SECOND) as usize];
    // Hosts share nothing but the issuer, so each can have a world of its own.
    for host in 0..hosts {
        let issuer = Issuer {
            terms: Terms {
                login: life,
                child: life,
                max_ttl_factor: 24,
                latency: 60,
                hides_refusals: false,
            },
            outage: Outage { during: during.clone(), ..Outage::default() },
            ..Issuer::default()
        };
        let world = world::run(World::new(host, issuer), || {
            let caller = Caller { user: "alice", scope: "default", ..Caller::default() };
            world::with(|world| world.spawn(Some(caller), busy_caller));
        });
        assert_eq!(world.breach, None, "host {host}");
        for at in world.issuer.arrivals.into_iter().filter(|at| *at < END) {
            seconds[(at / SECOND) as usize] += 1.0;
        }
    }
    let part =
        |span: Range<Time>| &seconds[(span.start / SECOND) as usize..(span.end / SECOND) as usize];
    let peak = |span| part(span).iter().copied().fold(0.0, f64::max);
    Load {
        steady: part(STEADY).iter().sum::<f64>() / part(STEADY).len() as f64,
        peaks: [2 * SECOND..during.start, during.clone(), during.end..END].map(peak),
    }
}

/// The worst case: a caller that asks all the time. The calls that would send nothing are left out.
fn busy_caller() {
    let (engine, login) = (engine(), sources::definition("login"));
    world::sleep(world::with(|world| world.rng.i64(0..SECOND)));
    while world::with(|world| world.now < END) {
        let due = engine.get(&login, Demand::default()).ok().and_then(|served| served.due_at());
        let report = maintenance::reports(&engine, Some("login"), |_| Policy::default()).pop();
        let retry = report.and_then(|report| Some(report.entry.failure?.retry_at));
        let next = due.max(retry).expect("a credential or a failure");
        world::sleep(millis(next.since(engine.now())).max(1));
    }
}
