# Drives Net::Stomp. clients_test.go describes the command line.

use strict;
use warnings;
use Net::Stomp;

my ($url, $verb, $name, @bodies) = @ARGV;
my ($scheme, $user, $password, $host, $port) = $url =~ m{^(\w+)://(.*?):(.*)@(.*):(\d+)$} or die "bad URL $url";
my $destination = "/queue/$name";
$| = 1;
$SIG{PIPE} = 'IGNORE';    # closing a TLS socket writes to the dead broker

my $stomp = Net::Stomp->new({
    hostname => $host, port => $port, connect_delay => 1,
    ssl => $scheme eq 'tls', ssl_options => { SSL_ca_file => $ENV{CA_FILE} },
});
$stomp->connect({ login => $user, passcode => $password })->command eq 'CONNECTED' or die 'refused';

if ($verb eq 'send') {
    $stomp->send_transactional({ destination => $destination, body => $_, persistent => 'true' }) or die 'no receipt' for @bodies;

    # Net::Stomp asks no receipt for a COMMIT, so only this confirms the last one.
    $stomp->send_frame(Net::Stomp::Frame->new({ command => 'DISCONNECT', headers => { receipt => 'bye' } }));
    exit($stomp->receive_frame->command eq 'RECEIPT' ? 0 : 1);
}
else {
    $stomp->subscribe({ destination => $destination, ack => 'client-individual' });
    while (1) {
        # The next call reconnects. If it reached the dying broker's listener, Net::Stomp
        # would reconnect within its reconnect, and subscribe twice.
        my $frame = $stomp->receive_frame or do { sleep 1; next };
        $frame->command eq 'MESSAGE' or die 'unexpected ' . $frame->as_string;
        $stomp->ack({ frame => $frame }) unless $frame->body eq 'keep';
        print 'got ', $frame->body, "\n";
        last if $frame->body eq 'end';
    }
}
$stomp->disconnect;
