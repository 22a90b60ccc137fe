mcs: {range: "s0:/2", labelsPerBlock: 5}
pools:
- {name: a, uidRange: 10-99/10, firstOffset: 1}
- {name: b, uidRange: 100-199/5, mcsOffset: 50}
quarantine: 1h
pods: {fill: {level: false}, exemptions: [{image: p, uids: [1]}]}
