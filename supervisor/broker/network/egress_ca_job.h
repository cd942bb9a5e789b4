#pragma once

/*
 * "kiln-broker egress-ca", a job for core whose root is the directory of secrets. It writes the egress
 * CA's certificate to standard output, or else why it cannot. Returns the exit status.
 */
int egress_ca_job(void);
