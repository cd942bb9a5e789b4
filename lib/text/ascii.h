/* Characters for strspn(). Each kind of name adds its own marks. */
#pragma once

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
