use strict;
use warnings;
use IO::Socket::IP;

my $socket = IO::Socket::IP->new(PeerHost => $ENV{HOST}, PeerPort => $ENV{PORT}, Timeout => 30)
    or die "cannot connect: $@\n";
print $socket "GET / HTTP/1.0\r\n\r\n";
print <$socket>;
