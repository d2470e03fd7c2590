"""The files in the workspace of each job of the sweep."""

INPUTS = {
    "words": "pear\napple\nfig\napple\ncafé\nplum\n",
    "other": "pear\napple\ngrape\ncafé\nplum\n",
    "table": "a\t3\nb\t1\na\t4\nc\t2\n",
    "prose": "The quick brown fox jumps over the lazy dog.  It was not a speling test.\n",
    "tree/one": "one\n",
    "tree/sub/two": "two\n",
    "data.json": '{"name": "box", "sizes": [3, 1, 2]}\n',
    "page.html": "<html><body><h1>Title</h1><p>caf&eacute; <a href=x>link</a></p></body></html>\n",
    "page.1": ".TH PAGE 1 2020-01-01\n.SH NAME\npage \\- a short page\n.SH DESCRIPTION\n"
              "It has \\fBbold\\fP text and a dash \\(em here.\n",
    "book.xml": '<!DOCTYPE article PUBLIC "-//OASIS//DTD DocBook XML V4.5//EN"\n'
                '  "http://www.oasis-open.org/docbook/xml/4.5/docbookx.dtd">\n'
                "<article><title>Title</title><para>caf&eacute;</para></article>\n",
    "text.xsl": '<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform">'
                '<output method="text"/></stylesheet>\n',
    "page.ps": "%!PS\n/Helvetica findfont 24 scalefont setfont 72 700 moveto (Hello) show\n"
               "showpage\n",
    "notes.pod": "=head1 NAME\n\nnotes - a B<short> page\n\n=cut\n",
    "de.po": 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n\n'
             'msgid "cheese"\nmsgstr "Käse"\n',
    "hello.c": "#include <stdio.h>\nint answer(void) { return 42; }\n"
               'int main(void) { printf("%d\\n", answer()); return 0; }\n',
    "answer.c": "int answer(void) { return 42; }\n",
    "Hello.java": "public class Hello {\n  public static void main(String[] arguments) {\n"
                  "    System.out.println(Runtime.getRuntime().availableProcessors());\n"
                  "    System.out.println(java.time.ZoneId.systemDefault());\n  }\n}\n",
    "pom.xml": "<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId>"
               "<artifactId>box</artifactId><version>1</version></project>\n",
    "package/DEBIAN/control": "Package: box\nVersion: 1\nArchitecture: all\n"
                              "Maintainer: A <a@example.org>\nDescription: a box\n",
    "package/usr/share/box/content": "content\n",
}
