#![no_main]

use nodesift::internals::Quantity;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = serde_json::from_str::<Quantity>(text);
    let Ok(quantity) = text.parse::<Quantity>() else {
        return;
    };
    let (units, millis) = (quantity.units(), quantity.millis());
    if millis.abs() < i64::MAX {
        assert_eq!(units.unsigned_abs(), millis.unsigned_abs().div_ceil(1000));
        assert_eq!(
            format!("{millis}m").parse(),
            Ok(Quantity::from_millis(millis))
        );
    }
    // The standard library is a second opinion on plain numbers.
    if let Some(number) = text
        .parse::<f64>()
        .ok()
        .filter(|number| number.abs() < 1e18)
    {
        assert!((quantity.to_f64() - number).abs() <= 2e-9 + number.abs() * 1e-12);
    }
});
