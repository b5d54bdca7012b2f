// A nameserver, by UDP and TCP, that reads its file for each query and logs the query to stdout.
//
//	zone ADDRESS FILE
//
// A line is a name, then addresses or one of the words below. The name * stands for all others,
// which otherwise do not exist.
//
//	SERVFAIL   SILENT   NO-AAAA (SERVFAIL for that type alone)   FLAKY (SERVFAIL, but 1 time in 4)
package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"math/rand"
	"net"
	"os"
	"strings"
)

const (
	headerSize = 12
	typeA      = 1
	typeAAAA   = 28
	servfail   = 2
	nxdomain   = 3
)

func find(name string) []string {
	zone, _ := os.ReadFile(os.Args[2])
	for _, line := range strings.Split(string(zone), "\n") {
		if words := strings.Fields(line); len(words) > 0 && (words[0] == name || words[0] == "*") {
			return words[1:]
		}
	}
	return nil
}

func answer(query []byte) []byte {
	var labels []string
	at := headerSize
	for ; query[at] != 0; at += int(query[at]) + 1 {
		labels = append(labels, string(query[at+1:at+1+int(query[at])]))
	}
	name, kind := strings.Join(labels, "."), query[at+2]
	fmt.Println(name, kind)
	reply := append([]byte{query[0], query[1], 0x85, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[headerSize:at+5]...)
	words := find(name)
	if words == nil {
		reply[3] |= nxdomain
	}
	for _, word := range words {
		address := net.ParseIP(word)
		if kind == typeA {
			address = address.To4()
		}
		switch {
		case word == "SILENT":
			return nil
		case word == "SERVFAIL", word == "NO-AAAA" && kind == typeAAAA, word == "FLAKY" && rand.Intn(4) > 0:
			reply[3] |= servfail
			return reply
		case address != nil && (kind == typeA || kind == typeAAAA && address.To4() == nil):
			reply[7]++
			reply = append(reply, 0xc0, headerSize, 0, kind, 0, 1, 0, 0, 0, 0, 0, byte(len(address)))
			reply = append(reply, address...)
		}
	}
	return reply
}

func serveStream(connection net.Conn) {
	defer connection.Close()
	var size uint16
	for binary.Read(connection, binary.BigEndian, &size) == nil {
		query := make([]byte, size)
		io.ReadFull(connection, query)
		if reply := answer(query); reply != nil {
			connection.Write(append([]byte{byte(len(reply) >> 8), byte(len(reply))}, reply...))
		}
	}
}

func main() {
	address := net.JoinHostPort(os.Args[1], "53")
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go serveStream(connection)
		}
	}()
	fmt.Println("listening")
	query := make([]byte, 512)
	for size, client, err := socket.ReadFrom(query); err == nil; size, client, err = socket.ReadFrom(query) {
		if reply := answer(query[:size]); reply != nil {
			socket.WriteTo(reply, client)
		}
	}
}
