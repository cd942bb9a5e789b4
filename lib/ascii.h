/* Sets of characters for strspn(). Each kind of name adds its own marks. */
#pragma once

#define ASCII_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERIC ASCII_LETTERS "0123456789"
