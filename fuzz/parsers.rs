//! `make fuzz`. Each input goes to every parser. Whatever one accepts must print as the same thing, and be usable.

#![no_main]
#![allow(clippy::unwrap_used, reason = "a panic is how a finding is reported")]

use std::{
    fmt::{Debug, Display},
    str::FromStr,
    sync::{Arc, LazyLock},
    time::SystemTime,
};

use nsalloc::model::{
    allocation::{Encoded, Holdings, Ledger, Ticket},
    config::Config,
    values::{Blocks, Groups, IdRange, Level, McsRange, UidRange},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(text) = str::from_utf8(bytes) {
        reads_back::<IdRange>(text);
        reads_back::<Groups>(text);
        reads_back::<Level>(text);
        reads_back::<McsRange>(text);
        reads_back::<UidRange>(text);
        config(text);
        ledger(|encoded| drop(encoded.data.insert("state.json".into(), text.into())));
    }
    ledger(|encoded| encoded.binary_data.get_mut("young").unwrap().0 = bytes.into());
});

fn assert_printable(error: &dyn Display) {
    assert!(!error.to_string().contains(char::is_control), "{:?}", error.to_string());
}

fn reads_back<T: FromStr<Err: Display + Debug> + Display + Debug + PartialEq>(text: &str) {
    match text.parse::<T>() {
        Ok(value) => assert_eq!(value.to_string().parse::<T>().unwrap(), value),
        Err(error) => assert_printable(&error),
    }
}

fn config(text: &str) {
    match Config::parse(text) {
        Ok(Config { geometry, .. }) => {
            for number in
                geometry.sections().flat_map(|section| [section.numbers().start, section.numbers().end - 1])
            {
                let (values, malformed) = geometry.block(number).unwrap().written.parse();
                assert_eq!((geometry.held_by([&values]), malformed), (Blocks::from([number]), Vec::new()));
            }
        }
        Err(error) => assert_printable(&error),
    }
}

fn ledger(damage: impl FnOnce(&mut Encoded)) {
    static CONFIG: LazyLock<Arc<Config>> = LazyLock::new(|| Config::openshift_defaults().into());
    static SOUND: LazyLock<Encoded> =
        LazyLock::new(|| Ledger::new(CONFIG.clone(), &Blocks::from([0])).encode().unwrap());
    let mut encoded = SOUND.clone();
    damage(&mut encoded);
    match Ledger::decode(&encoded, Some(&CONFIG)) {
        Ok(mut ledger) => {
            drop(
                ledger
                    .reserve(Ticket(1), &"a".into(), "default", None, &Holdings::default())
                    .map_err(|why| why.to_string()),
            );
            ledger.roll_back(Ticket(2), &Holdings::default());
            let mark = ledger.mark(1, SystemTime::UNIX_EPOCH);
            ledger.release(mark, &Blocks::new(), &Blocks::new(), SystemTime::UNIX_EPOCH);
            Ledger::decode(&ledger.encode().unwrap(), Some(&CONFIG)).unwrap();
        }
        Err(error) => assert_printable(&error),
    }
}
