# Drives ruby-stomp. clients_test.go describes the command line.

require 'stomp'
require 'uri'

url, verb, name, *bodies = ARGV
url = URI(url)
destination = "/queue/#{name}"
$stdout.sync = true

ssl = url.scheme == 'tls' && Stomp::SSLParams.new(ts_files: ENV.fetch('CA_FILE'), use_ruby_ciphers: true)
connection = Stomp::Connection.new(
  hosts: [{ host: url.host, port: url.port, login: url.user, passcode: url.password, ssl: ssl }],
  connect_headers: { 'accept-version' => '1.1', 'host' => '/' },
  reliable: true, initial_reconnect_delay: 0.1, max_reconnect_delay: 0.2
)

expect = lambda do |command|
  frame = connection.receive
  abort "unexpected #{frame.inspect}" unless frame&.command == command
  frame
end

if verb == 'send'
  bodies.each do |body|
    connection.publish(destination, body, persistent: true, receipt: 'sent')
    expect.call('RECEIPT')
  end
else
  connection.subscribe(destination, id: '1', ack: 'client-individual')
  loop do
    frame = expect.call('MESSAGE')
    connection.ack(frame.headers['message-id'], subscription: '1') unless frame.body == 'keep'
    puts "got #{frame.body}"
    break if frame.body == 'end'
  end
end
connection.disconnect(receipt: 'bye')
