# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# The public CAs that Mozilla trusts for servers, less those that Debian strikes out: their
# certificates in DER, one after another. Debian's own script needs a Python library.

inputs() {
	input_sources ca-certificates
}

build() {
	unpack ca-certificates
	cd ca-certificates/mozilla || return
	# A certificate and its trust are separate objects with the same label.
	perl -0777 -ne '
		BEGIN { open my $list, "<", "blacklist.txt" or die; %struck = map { $_ => 1 } <$list> =~ /^(".*")/mg }
		for (split /^(?=CKA_CLASS )/m) {
			my ($label) = /^CKA_LABEL UTF8 (".*")/m or next;
			if (/^CKA_VALUE MULTILINE_OCTAL\n([^E]*)END/m) {
				die "two certificates are called $label" if $der{$label};
				$der{$label} = join "", map { chr oct } $1 =~ /\\(\d{3})/g;
			} elsif (/^CKA_TRUST_SERVER_AUTH CK_TRUST CKT_NSS_TRUSTED_DELEGATOR$/m && !$struck{$label}) {
				print $der{$label} // die "$label has no certificate";
				$count++;
			}
		}
		$count >= 50 or die "certdata.txt has changed its form";
	' certdata.txt >"$out/roots.der"
}
