# All that the parent and its children may do, together.
templates: [base, tiny]
lifetime: 15m
children: {max: 3, depth: 1}
quota: {memory: 2G}
